// How reading ahead and eviction follow the path to the nodes. On shm none of these changes anything.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/store/path.h"

namespace farheap {

// What a page costs against a fault, as a multiple of that on shm. Guessing pays more where it is lower.
inline float relative_page_cost(const Path& path) {
  const auto ratio = [](Duration added, Duration own) {
    return 1 + static_cast<float>(added.count()) / static_cast<float>(own.count());
  };
  return std::clamp(ratio(path.page_time, kPageWork) / ratio(path.latency, kFaultWork), 0.75F, 1.0F);
}

// The pages that pass during one round trip.
inline std::uint64_t pages_in_flight(const Path& path) { return path.latency / (path.page_time + kPageWork); }

// More than this on their way would only make a demand read wait behind them.
inline std::uint64_t most_pages_queued(const Path& path) {
  constexpr Duration kLongestQueue = std::chrono::microseconds{600};
  return (2 * path.latency + kLongestQueue) / std::max(path.page_time, Duration{1});
}

}  // namespace farheap
