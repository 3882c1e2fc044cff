#include "core/stats/miss_curve.h"

#include <criterion/criterion.h>

#include <cmath>
#include <list>

#include "core/base/random.h"

namespace farheap {
namespace {

constexpr std::uint64_t kHeapPages = 4096;

using Pattern = std::uint64_t (*)(Random& random);

// What a pager that evicts the least recently used page would count.
Snapshot run_with(std::uint64_t limit_pages, Pattern next_page) {
  Snapshot counted{.local_limit_bytes = limit_pages * kPageBytes,
                   .footprint_peak_bytes = kHeapPages * kPageBytes};
  std::list<std::uint64_t> resident;
  std::vector<std::list<std::uint64_t>::iterator> places(kHeapPages, resident.end());
  std::vector<std::uint64_t> left_at(kHeapPages);
  Random random{1};
  for (std::uint64_t turn = 0; turn < 30 * kHeapPages; ++turn) {
    const std::uint64_t page = turn < kHeapPages ? turn : next_page(random);
    if (places[page] != resident.end()) {
      resident.erase(places[page]);
    } else if (turn >= kHeapPages) {
      ++counted.pages_fetched;
      ++counted.refault_distance_pages.counts[Histogram::bucket_of(counted.pages_evicted - left_at[page])];
    }
    places[page] = resident.insert(resident.end(), page);
    if (resident.size() <= limit_pages) continue;
    left_at[resident.front()] = ++counted.pages_evicted;
    places[resident.front()] = resident.end();
    resident.pop_front();
  }
  return counted;
}

void check_every_point(Pattern pattern) {
  const std::vector<MissPoint> curve = miss_curve(run_with(kHeapPages / 4, pattern));
  cr_assert_geq(curve.size(), 6);
  const auto first = static_cast<double>(curve.front().pages_fetched);
  for (const MissPoint& point : curve) {
    const auto real = static_cast<double>(run_with(point.limit_bytes / kPageBytes, pattern).pages_fetched);
    cr_expect_leq(std::abs(static_cast<double>(point.pages_fetched) - real), first / 10,
                  "at %lu bytes: estimated %lu, real %.0f", point.limit_bytes, point.pages_fetched, real);
  }
}

}  // namespace

TestSuite(miss_curve, .timeout = 60);

Test(miss_curve, follows_uniform_access) {
  check_every_point([](Random& random) { return random.below(kHeapPages); });
}

Test(miss_curve, follows_skewed_access) {
  check_every_point([](Random& random) { return random.below(1 + random.below(kHeapPages)); });
}

Test(miss_curve, finds_a_working_set_smaller_than_the_heap) {
  check_every_point([](Random& random) { return random.below(kHeapPages * 2 / 5); });
}

Test(miss_curve, a_loop_gains_in_proportion_to_what_fits) {
  constexpr std::uint64_t kFarPages = 300 * kMiB / kPageBytes;
  Snapshot loop{.local_limit_bytes = 100 * kMiB,
                .footprint_peak_bytes = 400 * kMiB,
                .pages_fetched = 9 * kFarPages,
                .pages_evicted = 10 * kFarPages};
  loop.refault_distance_pages.counts[Histogram::bucket_of(kFarPages)] = loop.pages_fetched;
  const MissPoint twice = miss_curve(loop).at(3);
  cr_expect_eq(twice.limit_bytes, 200 * kMiB);
  cr_expect(twice.pages_fetched >= 6 * kFarPages && twice.pages_fetched < 6.5 * kFarPages);
}

Test(miss_curve, is_empty_for_a_process_that_fetched_nothing) {
  cr_expect(
      miss_curve(run_with(kHeapPages, [](Random& random) { return random.below(kHeapPages); })).empty());
}

}  // namespace farheap
