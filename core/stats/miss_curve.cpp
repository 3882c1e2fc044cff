#include "core/stats/miss_curve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace farheap {
namespace {

// A pager keeps a little of its limit free.
constexpr std::uint64_t kSlackDivisor = 16;

// With `extra_pages` more of local memory, a page would have been there still if fewer pages than that
// had left after it and stayed away. A refault distance counts every later eviction, also of pages that
// came back meanwhile; but the chance that a page is still away `x` evictions later is the share of
// evictions whose distance exceeds `x`. So the sum of that share up to a distance is the room that it needs.
double share_if_by_recency(const Snapshot& snapshot, double extra_pages) {
  const Distribution& distances = snapshot.refault_distance_pages;
  const auto refaults = static_cast<double>(distances.total());
  const double evictions = std::max(static_cast<double>(snapshot.pages_evicted), refaults);
  double returned = 0;
  for (std::size_t bucket = 0; bucket < distances.counts.size() && returned < refaults; ++bucket) {
    const auto count = static_cast<double>(distances.counts[bucket]);
    const auto width = static_cast<double>(Histogram::floor_of(bucket + 1) - Histogram::floor_of(bucket));
    const double room = width * (1 - (returned + count / 2) / evictions);
    if (room > extra_pages) return 1 - (returned + count * extra_pages / room) / refaults;
    extra_pages -= room;
    returned += count;
  }
  return 0;
}

// Takes pages to be of several kinds, each wanted at random with its own mean distance.
class Mixture {
 public:
  explicit Mixture(const Distribution& distances) {
    shares_.fill(1.0 / kKinds);
    for (int round = 0; round < kFittingRounds; ++round) refit(distances);
  }

  // The pager cannot see a present page being used, so it may evict a busy one in each turn of its memory.
  // A page is fetched once in `limit + distance` evictions. With a larger limit and only `share` of the
  // fetches, it stays for `larger / share` of those. The answer is the share at which the two agree.
  double share_if_by_arrival(double limit_pages, double larger_pages) const {
    double share = 0;
    for (int halvings = 1; halvings <= kPrecisionBits; ++halvings) {
      const double guess = share + std::ldexp(1, -halvings);
      double ratio = 0;
      for (std::size_t kind = 0; kind < kKinds; ++kind) {
        ratio += shares_[kind] * (limit_pages + mean_of(kind)) / (larger_pages + guess * mean_of(kind));
      }
      if (ratio > 1) share = guess;
    }
    return share;
  }

  // Where busy pages lie together, it learns to keep the busiest. A kind has as many pages away as its
  // share of the fetches times its distance.
  double share_if_by_frequency(double extra_pages) const {
    double share = 0;
    for (std::size_t kind = 0; kind < kKinds; ++kind) {
      const double kept = std::min(extra_pages, shares_[kind] * mean_of(kind));
      extra_pages -= kept;
      share += shares_[kind] - kept / mean_of(kind);
    }
    return std::max(share, 0.0);
  }

 private:
  static constexpr std::size_t kKinds = 56;
  static constexpr int kPrecisionBits = 20;
  static constexpr int kFittingRounds = 30;  // By then it has settled.

  static double mean_of(std::size_t kind) { return 64 * std::exp2(static_cast<double>(kind) / 2); }

  // One round of expectation-maximization, for a mixture of exponential distributions.
  void refit(const Distribution& distances) {
    const auto total = static_cast<double>(distances.total());
    std::array<double, kKinds> refitted{};
    for (std::size_t bucket = 0; bucket < distances.counts.size(); ++bucket) {
      if (distances.counts[bucket] == 0) continue;
      const auto distance = static_cast<double>(Histogram::floor_of(bucket));
      std::array<double, kKinds> odds{};
      for (std::size_t kind = 0; kind < kKinds; ++kind) {
        odds[kind] = shares_[kind] * std::exp(-distance / mean_of(kind)) / mean_of(kind);
      }
      const double sum = std::accumulate(odds.begin(), odds.end(), 0.0);
      for (std::size_t kind = 0; kind < kKinds && sum > 0; ++kind) {
        refitted[kind] += odds[kind] / sum * static_cast<double>(distances.counts[bucket]) / total;
      }
    }
    shares_ = refitted;
  }

  std::array<double, kKinds> shares_{};  // Of the fetches.
};

// Distances alone say that a loop gains nothing until all of it fits. But the pager keeps part of a loop,
// so fetches fall at least as fast as the memory that does not fit.
double share_still_far(std::uint64_t limit_bytes, std::uint64_t larger_bytes, std::uint64_t enough_bytes) {
  return static_cast<double>(enough_bytes - larger_bytes) / static_cast<double>(enough_bytes - limit_bytes);
}

double pages_in(std::uint64_t bytes) { return static_cast<double>(bytes >> kPageShift); }

// In quarters of the limit: 4, 5, 6, 8, 12, 16, 24, 32...
std::uint64_t next_step(std::uint64_t quarters) {
  if (quarters < 6) return quarters + 1;
  return quarters % 3 == 0 ? quarters / 3 * 4 : quarters / 2 * 3;
}

}  // namespace

std::vector<MissPoint> miss_curve(const Snapshot& snapshot) {
  const std::uint64_t limit = snapshot.local_limit_bytes;
  if (snapshot.pages_fetched == 0 || limit < kMiB) return {};
  const std::uint64_t peak = std::min(snapshot.footprint_peak_bytes, std::uint64_t{1} << 56);
  const std::uint64_t enough = round_up(peak + peak / kSlackDivisor, kMiB);

  // The compressed tier takes its part of a limit, and needs less of it as more stays resident.
  const double tier_pages = pages_in(std::min(snapshot.tier_peak_bytes, limit / 4 * 3));
  const double resident_pages = pages_in(limit) - tier_pages;
  const Mixture mixture{snapshot.refault_distance_pages};
  std::vector<MissPoint> curve = {{limit, snapshot.pages_fetched}};
  for (std::uint64_t quarters = 5; limit / 4 * quarters < enough; quarters = next_step(quarters)) {
    const std::uint64_t larger = limit / 4 * quarters;
    const double extra_pages =
        pages_in(larger - limit) + tier_pages * (1 - share_still_far(limit, larger, enough));
    // The pager's eviction lies between the three models.
    const double by_distances =
        share_if_by_recency(snapshot, extra_pages) / 2 +
        mixture.share_if_by_arrival(resident_pages, resident_pages + extra_pages) / 3 +
        mixture.share_if_by_frequency(extra_pages) / 6;
    const double share = std::min(by_distances, share_still_far(limit, larger, enough));
    curve.push_back(
        {larger, static_cast<std::uint64_t>(share * static_cast<double>(snapshot.pages_fetched))});
  }
  if (enough > limit) curve.push_back({enough, 0});
  return curve;
}

}  // namespace farheap
