// Calibrates Δ, the time to wait for one more completion: a high percentile of the recent gaps between
// completions inside a batch. One thread.
#pragma once

#include <array>
#include <cstdint>

#include "core/base/units.h"
#include "core/stats/counters.h"

namespace farheap {

class GapEstimator {
 public:
  static constexpr Duration kMinDelay = std::chrono::microseconds{4};
  static constexpr Duration kInitialDelay = std::chrono::microseconds{15};
  // A longer gap is a pause in the load, and is not worth waiting through.
  static constexpr Duration kMaxDelay = std::chrono::microseconds{250};
  static constexpr std::uint32_t kPercentile = 95;
  static constexpr std::uint32_t kGapsPerEstimate = 256;

  void record(Duration gap);
  Duration delay() const { return delay_; }

 private:
  void estimate();

  std::array<std::uint32_t, Histogram::bucket_of(kMaxDelay.count()) + 1> weights_{};
  std::uint32_t fresh_gaps_ = 0;
  Duration delay_ = kInitialDelay;
};

}  // namespace farheap
