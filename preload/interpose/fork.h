// Forks that libc does not run its handlers for. For the program's threads.
#pragma once

#include <cstdint>

#include "preload/base/raw.h"

namespace farheap {

// What concerns us of the arguments of clone.
struct CloneRequest {
  std::uint64_t flags = 0;
  const void* stack = nullptr;
  const int* pidfd = nullptr;  // Where the kernel puts one, with CLONE_PIDFD.
};

// Puts our handlers first in libc's list, so that ours is the last to run before a fork and the first after.
void register_fork_handlers();

// The clone or clone3 system call, with flags that do not share memory. Returns as the kernel does.
long fork_by_system_call(long number, const std::array<long, 6>& arguments, const CloneRequest& request);

// A parent that is suspended for its child holds the transaction meanwhile, which the child may be waiting
// for another thread to get.
bool would_stop_other_threads(std::uint64_t flags);

}  // namespace farheap
