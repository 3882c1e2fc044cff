// Which pages stay, in a cache of a fixed size.
#include <criterion/criterion.h>

#include "tests/paging/cache.h"

using namespace farheap;
using testing::Cache;

TestSuite(replacement, .timeout = 60);

namespace {

constexpr Page kCapacity = 32768;
constexpr Page kElsewhere = 1 << 24;

}  // namespace

Test(replacement, a_scan_does_not_flush_the_hot_set) {
  Cache cache{kCapacity};
  const PageRange hot{kElsewhere, kElsewhere + kCapacity / 2};
  cache.touch({0, 4 * kCapacity}, Arrival::kStream);
  // A page can show that it is hot only by leaving once, so other pages must pass through meanwhile.
  for (Page round = 0; round < 3; ++round) {
    cache.touch(hot, Arrival::kDemand);
    cache.touch({(round + 8) * kCapacity, (round + 8) * kCapacity + kCapacity / 4}, Arrival::kStream);
  }
  cache.touch({0, 4 * kCapacity}, Arrival::kStream);
  cr_assert_lt(cache.touch(hot, Arrival::kDemand), hot.size() / 20);
}

Test(replacement, part_of_a_loop_that_does_not_fit_stays) {
  for (const Page length : {kCapacity * 5 / 4, kCapacity * 2, kCapacity * 4}) {
    Cache cache{kCapacity};
    for (int round = 0; round < 4; ++round) cache.touch({0, length}, Arrival::kStream);
    std::uint64_t hits = 0;
    for (int round = 0; round < 4; ++round) hits += length - cache.touch({0, length}, Arrival::kStream);
    cr_assert_gt(hits / 4, kCapacity * 6 / 10, "a loop of %lu pages hits %lu", length, hits / 4);
  }
}

Test(replacement, searching_ahead_finds_victims_that_are_as_good) {
  const auto misses = [](bool searches_ahead) {
    Cache cache{kCapacity};
    cache.searches_ahead = searches_ahead;
    Random random{1};
    std::uint64_t count = 0;
    for (Page step = 0; step < 16 * kCapacity; ++step) {
      count += cache.touch(PageRange::single(kElsewhere + random.below(kCapacity / 2)), Arrival::kDemand);
      count += cache.touch(PageRange::single(step % kCapacity), Arrival::kStream);
    }
    return count;
  };
  cr_assert_lt(misses(true), misses(false) * 11 / 10);
}

Test(replacement, a_page_that_was_found_ahead_is_no_victim_once_it_must_stay) {
  Cache cache{kCapacity};
  cache.touch({0, 2 * kCapacity}, Arrival::kStream);
  int steps = 0;
  while (cache.replacement.search_ahead()) ++steps;
  cr_assert_gt(steps, 0);
  for (Page page = 1; page < 2 * kCapacity; page += 2) {
    if (cache.table.state_of(page) == PageState::kResident) cache.change_residency(page, Residency::kKept);
  }
  for (int run = 0; run < 1000; ++run) {
    const PageRange victims = cache.replacement.next_victims(16);
    cr_assert(victims.size() == 1 && victims.begin % 2 == 0);
  }
}

Test(replacement, a_new_working_set_that_fits_replaces_the_old) {
  Cache cache{kCapacity};
  cache.touch({0, 2 * kCapacity}, Arrival::kStream);
  const PageRange next{kElsewhere, kElsewhere + kCapacity * 3 / 4};
  for (int round = 0; round < 3; ++round) cache.touch(next, Arrival::kStream);
  cr_assert_eq(cache.touch(next, Arrival::kStream), 0);
}

Test(replacement, pages_that_the_program_is_done_with_go_first) {
  Cache cache{kCapacity};
  cache.touch({0, 100}, Arrival::kDemand);
  cache.change_residency(70, Residency::kCold);
  cr_assert(cache.replacement.next_victims(16) == PageRange::single(70));
  cr_assert_eq(cache.replacement.size_of(Residency::kCold), 0);
}

Test(replacement, freeing_and_touching_again_does_not_grow_the_tables) {
  Cache cache{kCapacity};
  for (int round = 0; round < 100'000; ++round) {
    cache.touch(PageRange::single(5), Arrival::kDemand);
    cache.replacement.withdraw(5, cache.table.at(5));
    testing::make_empty(cache.table, cache.table.at(5));
    cache.table.prune(PageRange::single(5));
  }
  cr_assert_lt(cache.replacement.bytes(), 16 * kKiB);
}

Test(replacement, idle_pages_do_not_stay_for_ever) {
  Cache cache{kCapacity};
  const PageRange busy{0, kCapacity * 19 / 20};
  cache.touch({kElsewhere, kElsewhere + 2 * kCapacity}, Arrival::kStream);
  for (int round = 0; round < 6; ++round) cache.touch(busy, Arrival::kDemand);
  cr_assert_eq(cache.touch(busy, Arrival::kDemand), 0);
}

Test(replacement, adjacent_pages_of_one_kind_leave_in_long_runs) {
  Cache cache{kCapacity};
  cache.touch({0, 4 * kCapacity}, Arrival::kStream);
  cr_assert_gt(cache.evictions, 2 * kCapacity);
  cr_assert_gt(cache.evictions / cache.runs, Cache::kLongestRun * 3 / 4);
}

// In order of arrival, each busy page would leave once in every turnover.
Test(replacement, a_busy_region_is_left_alone) {
  constexpr Page kBusyPages = kCapacity / 2;
  Cache cache{kCapacity};
  Random random{1};
  std::uint64_t busy_misses = 0;
  for (Page turn = 0; turn < 12 * kCapacity; ++turn) {
    if (turn == 4 * kCapacity) busy_misses = cache.evictions = 0;
    cache.touch(PageRange::single(kElsewhere + random.below(16 * kCapacity)), Arrival::kDemand);
    for (int again = 0; again < 4; ++again) {
      busy_misses += cache.touch(PageRange::single(random.below(kBusyPages)), Arrival::kDemand);
    }
  }
  const std::uint64_t in_order_of_arrival = kBusyPages * cache.evictions / kCapacity;
  cr_assert_lt(busy_misses, in_order_of_arrival / 3, "%lu, against %lu", busy_misses, in_order_of_arrival);
}

Test(replacement, a_new_page_stays_until_it_can_be_used_at_any_limit) {
  for (const Page capacity : {Page{60}, Page{1000}, kCapacity}) {
    Cache cache{capacity};
    const Page recent = std::min<Page>(capacity / 6, 256);
    for (Page page = 0; page < 8 * capacity; ++page) {
      cache.touch(PageRange::single(page), Arrival::kStream);
      if (page < recent) continue;
      cr_assert(cache.table.state_of(page - recent) == PageState::kResident, "page %lu of %lu", page,
                capacity);
    }
  }
}

Test(replacement, what_a_hint_brings_does_not_push_itself_out) {
  Cache cache{kCapacity};
  for (int round = 0; round < 4; ++round) cache.touch({0, 3 * kCapacity}, Arrival::kStream);
  for (Page round = 0; round < 4; ++round) {
    const PageRange wanted{kElsewhere * (round + 1), kElsewhere * (round + 1) + kCapacity * 2 / 5};
    cache.touch(wanted, Arrival::kFresh);
    for (Page page = wanted.begin; page < wanted.end; ++page) {
      if (cache.table.state_of(page) == PageState::kResident) cache.change_residency(page, Residency::kCold);
    }
    cache.touch({0, 3 * kCapacity}, Arrival::kStream);
    cr_assert_eq(cache.touch(wanted, Arrival::kHinted), wanted.size());
    cr_assert_eq(cache.touch(wanted, Arrival::kDemand), 0);
  }
}

Test(replacement, there_is_a_victim_even_when_every_page_is_new) {
  Cache cache{kCapacity};
  cache.touch({7, 8}, Arrival::kFresh);
  cr_assert(cache.replacement.next_victims(16) == PageRange::single(7));
  cr_assert(cache.replacement.next_victims(16).empty());
}

Test(replacement, runs_stay_long_after_memory_is_freed_and_filled_again) {
  Cache cache{kCapacity};
  cache.touch({0, kCapacity}, Arrival::kFresh);
  cache.table.for_each(kAllPages, [&](Page page, PageEntry& entry) {
    cache.replacement.withdraw(page, entry);
    testing::make_empty(cache.table, entry);
  });
  cache.touch({0, kCapacity + 1000}, Arrival::kFresh);
  cr_assert_gt(cache.evictions / cache.runs, Cache::kLongestRun * 3 / 4);
}

Test(replacement, runs_stay_long_when_the_limit_falls_below_what_is_young) {
  Cache cache{16 * kCapacity};
  cache.touch({0, 16 * kCapacity}, Arrival::kFresh);
  cache.replacement.set_capacity(100);
  while (cache.replacement.evictable() > 10'000) cache.evict();
  cache.evictions = cache.runs = 0;
  while (cache.replacement.evictable() > 100) cache.evict();
  cr_assert_gt(cache.evictions / cache.runs, Cache::kLongestRun / 2);
}

Test(replacement, stuck_pages_are_tried_in_turn) {
  Cache cache{kCapacity};
  cache.touch({0, 300}, Arrival::kFresh);
  for (const Page page : {5, 62, 63, 64, 65, 200}) cache.change_residency(page, Residency::kStuck);
  for (const PageRange expected : {PageRange{5, 6}, {62, 65}, {65, 66}, {200, 201}, {5, 6}}) {
    const PageRange tried = cache.replacement.next_stuck(3);
    cr_assert(tried == expected, "%lu to %lu", tried.begin, tried.end);
    for (Page page = tried.begin; page < tried.end; ++page) {
      cache.replacement.admit(page, cache.table.at(page), Residency::kStuck);
    }
  }
}
