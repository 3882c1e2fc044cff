// How many pages were evicted between a page's own eviction and its return, for those fetched lately. From it
// follows what more resident memory would save. One thread at a time.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "core/stats/counters.h"

namespace farheap {

class ReturnDistances {
 public:
  void on_evicted() { ++evictions_; }
  void on_returned(std::uint64_t distance_pages) { ++returns_[Histogram::bucket_of(distance_pages)]; }

  void fade(float kept) {
    evictions_ *= kept;
    for (float& count : returns_) count = count > 1e-3F ? count * kept : 0;
  }

  // The share of fetches that so many more resident pages would spare. A page needs room for those that left
  // after it and are still away when it returns.
  float spared_by(float pages) const {
    const float all = std::accumulate(returns_.begin(), returns_.end(), 1.0F);
    float returned = 0;
    for (std::size_t bucket = 0; bucket < returns_.size(); ++bucket) {
      const auto width = static_cast<float>(Histogram::floor_of(bucket + 1) - Histogram::floor_of(bucket));
      const float room = width * (1 - (returned + returns_[bucket] / 2) / std::max(evictions_, all));
      if (room > pages) return (returned + returns_[bucket] * pages / room) / all;
      pages -= room;
      returned += returns_[bucket];
    }
    return 1;
  }

 private:
  std::array<float, Histogram::kBuckets> returns_{};
  float evictions_ = 0;
};

}  // namespace farheap
