// Which pages stay, in a cache of a fixed size.
#include <criterion/criterion.h>

#include "core/paging/replacement.h"

using namespace farheap;

TestSuite(replacement, .timeout = 60);

namespace {

constexpr Page kCapacity = 32768;

struct Cache {
  Cache() { replacement.set_capacity(kCapacity); }

  // Returns how many of the pages were absent.
  std::uint64_t touch(PageRange range, Arrival arrival) {
    std::uint64_t misses = 0;
    for (Page page = range.begin; page < range.end; ++page) {
      PageEntry& entry = table.at(page);
      if (entry.state == PageState::kResident) continue;
      ++misses;
      const bool fresh = entry.state == PageState::kEmpty;
      replacement.admit(page, entry, replacement.judge(page, entry, fresh ? Arrival::kFresh : arrival));
      while (replacement.evictable() > kCapacity) evict();
    }
    return misses;
  }

  void evict() {
    const PageRange victims = replacement.next_victims(16);
    cr_assert_not(victims.empty());
    for (Page page = victims.begin; page < victims.end; ++page) {
      replacement.stamp_departure(table.at(page));
      table.at(page).state = PageState::kFar;
    }
  }

  PageTable table;
  Replacement replacement{table};
};

}  // namespace

Test(replacement, a_scan_does_not_flush_the_hot_set) {
  Cache cache;
  const PageRange hot{1 << 24, (1 << 24) + kCapacity / 2};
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
    Cache cache;
    for (int round = 0; round < 4; ++round) cache.touch({0, length}, Arrival::kStream);
    std::uint64_t hits = 0;
    for (int round = 0; round < 4; ++round) hits += length - cache.touch({0, length}, Arrival::kStream);
    cr_assert_gt(hits / 4, kCapacity * 6 / 10, "a loop of %lu pages hits %lu", length, hits / 4);
  }
}

Test(replacement, a_new_working_set_that_fits_replaces_the_old) {
  Cache cache;
  cache.touch({0, 2 * kCapacity}, Arrival::kStream);
  const PageRange next{1 << 24, (1 << 24) + kCapacity * 3 / 4};
  for (int round = 0; round < 3; ++round) cache.touch(next, Arrival::kStream);
  cr_assert_eq(cache.touch(next, Arrival::kStream), 0);
}

Test(replacement, pages_that_the_program_is_done_with_go_first) {
  Cache cache;
  cache.touch({0, 100}, Arrival::kDemand);
  cache.replacement.withdraw(cache.table.at(70));
  cache.replacement.admit(70, cache.table.at(70), Queue::kCold);
  cr_assert(cache.replacement.next_victims(16) == PageRange::single(70));
  cr_assert(cache.replacement.next_victims(16) == (PageRange{0, 16}));
}

Test(replacement, freeing_and_touching_again_does_not_grow_the_queues) {
  Cache cache;
  for (int round = 0; round < 100'000; ++round) {
    cache.touch(PageRange::single(5), Arrival::kDemand);
    cache.replacement.withdraw(cache.table.at(5));
    cache.table.at(5) = PageEntry();
  }
  cr_assert_lt(cache.replacement.bytes(), 16 * kKiB);
}

Test(replacement, probation_does_not_keep_idle_pages_for_ever) {
  Cache cache;
  const PageRange busy{0, kCapacity * 19 / 20};
  cache.touch({1 << 24, (1 << 24) + 2 * kCapacity}, Arrival::kStream);
  for (int round = 0; round < 6; ++round) cache.touch(busy, Arrival::kDemand);
  cr_assert_eq(cache.touch(busy, Arrival::kDemand), 0);
}

Test(replacement, neighbours_of_about_the_same_age_leave_as_one_run) {
  Cache cache;
  for (const Page page : {11, 500, 10, 12, 600, 700, 800, 13})
    cache.touch(PageRange::single(page), Arrival::kDemand);
  cr_assert(cache.replacement.next_victims(16) == (PageRange{10, 13}));
}
