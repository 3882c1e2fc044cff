#include "core/stats/miss_curve.h"

#include <algorithm>

namespace farheap {
namespace {

// A pager keeps a little of its limit free.
constexpr std::uint64_t kSlackDivisor = 16;

// With `extra_pages` more of local memory, a page would have been there still if fewer pages than that
// had left after it and stayed away. A refault distance counts every later eviction, also of pages that
// came back meanwhile; but the chance that a page is still away `x` evictions later is the share of
// evictions whose distance exceeds `x`. So the sum of that share up to a distance is the room that it needs.
double share_still_fetched(const Snapshot& snapshot, double extra_pages) {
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

// Distances alone say that a loop gains nothing until all of it fits. But the pager keeps part of a loop,
// so fetches fall at least as fast as the memory that does not fit.
double share_still_far(std::uint64_t limit_bytes, std::uint64_t larger_bytes, std::uint64_t enough_bytes) {
  return static_cast<double>(enough_bytes - larger_bytes) / static_cast<double>(enough_bytes - limit_bytes);
}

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

  std::vector<MissPoint> curve = {{limit, snapshot.pages_fetched}};
  for (std::uint64_t quarters = 5; limit / 4 * quarters < enough; quarters = next_step(quarters)) {
    const std::uint64_t larger = limit / 4 * quarters;
    const double share =
        std::min(share_still_fetched(snapshot, static_cast<double>((larger - limit) >> kPageShift)),
                 share_still_far(limit, larger, enough));
    curve.push_back(
        {larger, static_cast<std::uint64_t>(share * static_cast<double>(snapshot.pages_fetched))});
  }
  if (enough > limit) curve.push_back({enough, 0});
  return curve;
}

}  // namespace farheap
