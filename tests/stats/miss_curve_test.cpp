#include "core/stats/miss_curve.h"

#include <criterion/criterion.h>

#include <cmath>

#include "core/base/random.h"
#include "tests/paging/cache.h"

namespace farheap {
namespace {

constexpr std::uint64_t kHeapPages = 32768;

using Pattern = std::uint64_t (*)(Random& random);

// What the pager would count, with its own choice of victims.
Snapshot run_with(std::uint64_t limit_pages, Pattern next_page) {
  Snapshot counted{.local_limit_bytes = limit_pages * kPageBytes,
                   .footprint_peak_bytes = kHeapPages * kPageBytes};
  testing::Cache cache{limit_pages};
  Random random{1};
  for (std::uint64_t turn = 0; turn < 30 * kHeapPages; ++turn) {
    const Page page = turn < kHeapPages ? turn : next_page(random);
    if (const PageEntry& entry = cache.table.at(page); entry.is(PageState::kFar)) {
      ++counted.pages_fetched;
      ++counted.refault_distance_pages.counts[Histogram::bucket_of(cache.replacement.distance_of(entry))];
    }
    cache.touch(PageRange::single(page), Arrival::kDemand);
  }
  counted.pages_evicted = cache.evictions;
  return counted;
}

void check_every_point(Pattern pattern) {
  const std::vector<MissPoint> curve = miss_curve(run_with(kHeapPages / 4, pattern));
  cr_assert_geq(curve.size(), 6);
  const auto first = static_cast<double>(curve.front().pages_fetched);
  for (const MissPoint& point : curve) {
    const Snapshot rerun = run_with(point.limit_bytes / kPageBytes, pattern);
    const auto real = static_cast<double>(rerun.pages_fetched);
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

Test(miss_curve, follows_a_hot_set_that_is_evicted_with_the_cold) {
  check_every_point(
      [](Random& random) { return random.below(random.one_in(10) ? kHeapPages : kHeapPages / 5); });
}

// The broad mixture rounds a sharp knee off, and must do so towards more memory, not less.
Test(miss_curve, finds_a_working_set_smaller_than_the_heap_and_errs_high_at_its_edge) {
  const Pattern pattern = [](Random& random) { return random.below(kHeapPages * 2 / 5); };
  const std::vector<MissPoint> curve = miss_curve(run_with(kHeapPages / 4, pattern));
  const std::uint64_t first = curve.at(0).pages_fetched;
  const std::uint64_t at_the_edge = run_with(curve.at(2).limit_bytes / kPageBytes, pattern).pages_fetched;
  cr_expect(curve[2].pages_fetched >= at_the_edge && curve[2].pages_fetched <= at_the_edge + first / 5);
  cr_expect_leq(curve.at(3).pages_fetched, first / 20);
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
