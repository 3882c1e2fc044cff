// Watching a member drain. Its clients move their own slabs; this waits, and explains a standstill.
// It blocks, on any thread.
#pragma once

#include <functional>

#include "transport/pool/admin.h"

namespace farheap {

// Returns once `member` grants nothing and holds nothing. Fails with the reason once nothing has moved
// for `patience`, or sooner if the other members lack the room. `go_on` hears several times a second
// what is left, and ends the wait by returning false.
Status await_drained(PoolAdmin& admin, const Member& member, Duration patience,
                     const std::function<bool(const Holders& left)>& go_on);

}  // namespace farheap
