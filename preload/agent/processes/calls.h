// Everything that the agent reads from a process's shared block passes through here. The process can change
// it at any moment, so each function makes one copy and checks that. Any thread.
#pragma once

#include <optional>

#include "core/paging/pager.h"
#include "preload/protocol/shared_block.h"

namespace farheap {

// Nothing if it is no call that the library would make.
std::optional<Call> copy_call(const SharedBlock& block);
// False unless the first `count` outcomes all exist.
bool copy_report(const SharedBlock& block, std::size_t count, TakeReport& report);
// Carries out a call that is only a hint, and gives its answer. Nothing for any other.
std::optional<std::int64_t> take_hint(const Call& call, const SharedBlock& block, Pager& pager);

}  // namespace farheap
