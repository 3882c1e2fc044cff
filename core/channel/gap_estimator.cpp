#include "core/channel/gap_estimator.h"

#include <algorithm>
#include <numeric>

namespace farheap {

void GapEstimator::record(Duration gap) {
  if (gap < Duration::zero() || gap > kMaxDelay) return;
  ++weights_[Histogram::bucket_of(gap.count())];
  if (++fresh_gaps_ == kGapsPerEstimate) estimate();
}

void GapEstimator::estimate() {
  const std::uint32_t wanted = std::accumulate(weights_.begin(), weights_.end(), 0U) * kPercentile / 100;
  std::size_t buckets = 0;
  for (std::uint32_t covered = 0; covered < wanted; ++buckets) covered += weights_[buckets];
  delay_ = std::clamp(Duration{Histogram::floor_of(buckets)}, kMinDelay, kMaxDelay);
  // Halving makes old gaps fade, so that the estimate follows the load.
  for (std::uint32_t& weight : weights_) weight /= 2;
  fresh_gaps_ = 0;
}

}  // namespace farheap
