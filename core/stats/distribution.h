// A Histogram's counts at one moment, and sums on them. Any thread.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "core/stats/counters.h"

namespace farheap {

struct Distribution {
  std::array<std::uint64_t, Histogram::kBuckets> counts{};

  static Distribution of(const Histogram& histogram) {
    Distribution copy;
    for (std::size_t bucket = 0; bucket < Histogram::kBuckets; ++bucket) {
      copy.counts[bucket] = histogram.buckets[bucket].get();
    }
    return copy;
  }

  std::uint64_t total() const { return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}); }

  // What was recorded after `earlier` was taken.
  Distribution since(const Distribution& earlier) const {
    Distribution later = *this;
    for (std::size_t bucket = 0; bucket < counts.size(); ++bucket) {
      later.counts[bucket] -= earlier.counts[bucket];
    }
    return later;
  }

  // The middle of the bucket that holds this percentile; zero if nothing was recorded.
  std::uint64_t percentile(unsigned percent) const {
    const std::uint64_t rank = (total() * percent + 99) / 100;
    std::uint64_t seen = 0;
    for (std::size_t bucket = 0; bucket < counts.size(); ++bucket) {
      seen += counts[bucket];
      if (seen >= rank) return (Histogram::floor_of(bucket) + Histogram::floor_of(bucket + 1)) / 2;
    }
    return 0;
  }
};

}  // namespace farheap
