// From one run, how many pages a process would fetch under larger limits. Any thread.
#pragma once

#include <cstdint>
#include <vector>

#include "core/stats/snapshot.h"

namespace farheap {

struct MissPoint {
  std::uint64_t limit_bytes = 0;
  std::uint64_t pages_fetched = 0;
};

// The run itself, then 1.25, 1.5, 2, 3, 4, 6, 8... times its limit, up to the limit at which all of the
// process's memory is local. Empty if it has fetched nothing.
std::vector<MissPoint> miss_curve(const Snapshot& snapshot);

}  // namespace farheap
