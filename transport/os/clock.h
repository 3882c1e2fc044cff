// The monotonic clock. Any thread.
#pragma once

#include <algorithm>
#include <ctime>

#include "core/base/units.h"

namespace farheap {

inline Instant monotonic_now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return Instant{std::chrono::seconds{now.tv_sec} + Duration{now.tv_nsec}};
}

inline Instant deadline_in(Duration wait) {
  const Instant now = monotonic_now();
  return wait >= kNever - now ? kNever : now + wait;
}

// What is left until `deadline`, as system calls take it; zero once it has passed.
inline timespec time_until(Instant deadline) {
  const Instant now = monotonic_now();
  const Duration left = std::max(deadline, now) - now;
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(left);
  return {.tv_sec = seconds.count(), .tv_nsec = (left - seconds).count()};
}

}  // namespace farheap
