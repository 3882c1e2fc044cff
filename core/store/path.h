// What a transfer costs beyond this host's own work, as measured. Zero on shm.
#pragma once

#include "core/base/units.h"

namespace farheap {

struct Path {
  Duration latency{};    // Of a demand read.
  Duration page_time{};  // For each page of a batch.
  bool is_measured = false;
};

// This host's own work on a fault, and on each page that comes and goes. Policies weigh a path against them.
inline constexpr Duration kFaultWork = std::chrono::microseconds{10};
inline constexpr Duration kPageWork = std::chrono::nanoseconds{2500};

}  // namespace farheap
