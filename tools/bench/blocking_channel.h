// The baseline for the asynchronous data path: a pool of threads, each of which has a connection of its own
// and blocks on one page at a time. Urgent instructions go as they do in farheap, so only prefetch and
// eviction differ. One thread drives it, like any channel. For tcp and shm, and not across a fork.
#pragma once

#include <memory>

#include "transport/client/session/session.h"

namespace farheap::bench {

Result<std::unique_ptr<Channel>> open_blocking_channel(Session& session, unsigned threads, Instant deadline);

}  // namespace farheap::bench
