// Notices descriptors through which the kernel may pin the program's pages. For any thread.
#pragma once

#include <fcntl.h>

#include "preload/attach/runtime.h"

namespace farheap {

// For a buffer that is about to be registered. Linux 6.1 fails, rather than faults, on its absent pages.
void before_pinning(const void* start, std::size_t bytes);

// These pass on the call's result, which is negative for failure.
inline long after_open(long result, long flags) {
  if (result >= 0 && (flags & O_DIRECT) != 0) runtime::announce_pin();
  return result;
}

inline long after_fcntl(long result, int command, long argument) {
  return command == F_SETFL ? after_open(result, argument) : result;
}

}  // namespace farheap
