// What one pager does that the simulator does not measure.
#include "core/paging/pager.h"

#include <criterion/criterion.h>

#include <cstdlib>
#include <memory>
#include <numeric>

#include "core/base/random.h"
#include "core/paging/policy/path_policy.h"
#include "tools/bench/replay/instant_pager.h"

namespace {
std::uint64_t allocations = 0;
}  // namespace

// Not inlined, or the compiler would see `free` meet what `new` returned.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  void* const block = std::malloc(std::max<std::size_t>(bytes, 1));
  if (block == nullptr) std::abort();
  return block;
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

namespace farheap {

constexpr Page kLimitPages = 2048;

TestSuite(pager, .timeout = 60);

Test(pager, a_loop_over_linked_data_is_read_ahead_and_a_new_order_is_not) {
  for (const bool repeats : {true, false}) {
    const auto rig = std::make_unique<InstantPager>(4 * kLimitPages);
    std::vector<Page> order(8 * kLimitPages);
    std::iota(order.begin(), order.end(), kMiB);
    Random random{1};
    for (int lap = 0; lap < 8; ++lap) {
      for (std::size_t left = order.size(); left > 1 && (lap == 0 || !repeats); --left)
        std::swap(order[left - 1], order[random.below(left)]);
      rig->counters.major_faults.set(0);
      rig->counters.pages_fetched.set(0);
      for (const Page page : order) rig->touch(page);
    }
    const std::uint64_t faults = rig->counters.major_faults.get();
    cr_expect(repeats ? faults < order.size() / 20 : faults > order.size() / 2, "%lu faults", faults);
    cr_expect_lt(rig->counters.pages_fetched.get(), order.size());
  }
}

namespace {

// Threads that are faster than the pager: before each of its turns, each runs on to its next fault. Thread 0
// touches pages at random until the others, which go through `pages` each, are done.
struct Race {
  Race(std::uint32_t threads, Page pages, Page stride) {
    const auto rig = std::make_unique<InstantPager>(threads * pages / 4);
    rig->scan(threads * pages * stride);
    rig->counters.major_faults.set(0);
    rig->counters.pages_fetched.set(0);
    Random random{1};
    Page stray = 0;
    std::uint64_t stray_waited = 0;
    std::vector<Page> done(threads);
    const auto touch = [&](Page page, std::uint32_t thread) {
      const bool is_there = rig->pager.table().state_of(page) == PageState::kResident;
      if (!is_there) rig->pager.on_fault(page, thread);
      return is_there;
    };
    for (bool is_running = true; std::exchange(is_running, false); rig->turn()) {
      for (int left = 16; left > 0 && touch(stray, 0); --left, stray_waited = 0)
        stray = random.below(pages * stride);
      longest_stray_wait = std::max(longest_stray_wait, ++stray_waited);
      for (std::uint32_t thread = 1; thread < threads; ++thread) {
        while (done[thread] < pages && touch((thread * pages + done[thread]) * stride, thread))
          ++done[thread];
        is_running |= done[thread] < pages;
      }
    }
    rig->run();
    faults = rig->counters.major_faults.get();
    fetched = rig->counters.pages_fetched.get();
  }

  std::uint64_t faults = 0;
  std::uint64_t fetched = 0;
  std::uint64_t longest_stray_wait = 0;  // In turns.
};

}  // namespace

Test(pager, many_threads_that_outrun_it_are_each_read_ahead_and_take_turns) {
  constexpr Page kPages = 4096;
  for (const auto& [threads, stride] : {std::pair{12U, 1U}, {12U, 3U}, {64U, 1U}, {128U, 1U}}) {
    const Race race{threads, kPages, stride};
    const Page wanted = threads * kPages;
    cr_expect(race.faults < wanted / 12 && race.fetched > wanted / 2 && race.fetched < wanted * 11 / 10 &&
                  race.longest_stray_wait <= threads + 4,
              "%u threads, stride %u, %lu pages: %lu faults, %lu fetched, a wait of %lu turns", threads,
              stride, wanted, race.faults, race.fetched, race.longest_stray_wait);
  }
}

Test(pager, does_not_read_a_window_that_its_stream_has_passed) {
  const auto rig = std::make_unique<InstantPager>(8 * kLimitPages);
  Pager& pager = rig->pager;
  // The pages come by other means, while the pager gets no turn in which to read ahead.
  constexpr Page kReached = 1000;
  for (Page page = 0, step = 1; page < kReached; page += step, step = page < 3 ? 1 : 4) {
    pager.on_fault(kMiB + page);
    pager.note_present({kMiB + page, kMiB + page + step});
    pager.complete();
  }
  const PageRange behind{kMiB, kMiB + kReached / 4};
  pager.discard(behind);
  rig->run();
  cr_expect_eq(pager.table().find_first(behind, [](const PageEntry& /*entry*/) { return true; }), behind.end);
  cr_expect(pager.table().state_of(kMiB + kReached + 8) == PageState::kResident);
}

Test(pager, history_keeps_within_its_bound) {
  History history;
  Random random{1};
  for (Page miss = 0; miss < 100 * kLimitPages; ++miss)
    history.on_fault(random.below(kPageLimit >> 8), kLimitPages);
  const std::uint64_t bound = 5 * History::kMissesPerPage * kLimitPages;
  cr_expect(history.bytes() > bound / 2 && history.bytes() <= bound, "%lu bytes", history.bytes());
}

Test(pager, a_slow_path_has_less_queued_and_a_long_one_more) {
  using std::chrono::microseconds;
  const Path shm;
  const Path ethernet{microseconds{60}, microseconds{4}};
  cr_expect(relative_page_cost(shm) == 1 && pages_in_flight(shm) == 0);
  cr_expect(relative_page_cost(ethernet) < 1 && pages_in_flight(ethernet) > 0);
  cr_expect_lt(most_pages_queued({ethernet.latency, 5 * ethernet.page_time}), most_pages_queued(ethernet));
  cr_expect_gt(most_pages_queued({5 * ethernet.latency, ethernet.page_time}), most_pages_queued(ethernet));
}

Test(pager, a_steady_state_of_faults_reading_ahead_and_eviction_allocates_nothing) {
  constexpr Page kHeapPages = 4 * kLimitPages;
  const auto rig = std::make_unique<InstantPager>(kLimitPages);
  Random random{1};
  const auto work = [&] {
    for (int round = 0; round < 4; ++round) {
      rig->scan(kHeapPages);
      for (Page turn = 0; turn < kHeapPages; ++turn) rig->touch(random.below(kHeapPages));
    }
  };
  rig->pager.unmap({kHeapPages, kPageLimit});
  work();
  PagingCounters& counters = rig->counters;
  const std::array watched = {&counters.major_faults, &counters.pages_prefetched, &counters.pages_written};
  for (Counter* counter : watched) counter->set(0);
  const std::uint64_t before = allocations;
  work();
  const std::uint64_t made = allocations - before;
  cr_assert_gt(before, 0);
  cr_expect_eq(made, 0, "%lu allocations", made);
  for (const Counter* counter : watched) cr_expect_gt(counter->get(), kHeapPages);
}

Test(pager, the_tables_of_a_sparse_heap_are_freed_as_zero_pages_leave) {
  const auto rig = std::make_unique<InstantPager>(kLimitPages);
  rig->report = InstantPager::report_of(Taken::kZero);
  Random random{1};
  for (Page turn = 0; turn < 10 * kLimitPages; ++turn) rig->touch(random.below(Page{1} << 24));
  cr_expect_leq(rig->counters.local_peak_bytes.get(), kLimitPages * kPageBytes * 11 / 10);
  rig->pager.demote(kAllPages, true);
  rig->run();
  cr_expect_eq(rig->counters.resident_bytes.get(), 0);
  cr_expect_lt(rig->pager.table().bytes(), 32 * kKiB);
}

Test(pager, pages_that_are_told_to_go_outlast_a_refusal_but_not_many) {
  for (const bool is_lasting : {false, true}) {
    const auto rig = std::make_unique<InstantPager>(kLimitPages);
    rig->scan(1);
    rig->report = InstantPager::report_of(Taken::kRefused);
    rig->pager.demote(PageRange::single(0), true);
    for (int turn = 0; turn < 2; ++turn) rig->turn();
    if (!is_lasting) rig->report = InstantPager::report_of(Taken::kChanged);
    rig->run();
    cr_expect_eq(rig->counters.pages_evicted.get(), is_lasting ? 0 : 1);
  }
}

Test(pager, a_thread_waits_for_the_jobs_room) {
  const auto rig = std::make_unique<InstantPager>(kLimitPages);
  rig->scan(kLimitPages / 4);
  rig->room.free_pages = 0;
  rig->touch(1 << 20);
  cr_assert(rig->pager.waiting_threads() == 1 && rig->pager.is_waiting());
  rig->room = {};
  rig->run();
  cr_expect_eq(rig->pager.waiting_threads(), 0);
}

Test(pager, a_quiet_process_asks_for_a_turn_to_give_up_its_copies_when_slots_are_scarce) {
  const auto rig = std::make_unique<InstantPager>(kLimitPages);
  for (int round = 0; round < 2; ++round) rig->scan(2 * kLimitPages);
  cr_assert_gt(rig->counters.remote_bytes.get(), rig->counters.far_bytes.get());
  cr_assert_not(rig->pager.is_waiting());
  rig->store.scarce = true;
  cr_assert(rig->pager.is_waiting());
  rig->run();
  cr_expect_eq(rig->counters.remote_bytes.get(), rig->counters.far_bytes.get());
}

Test(pager, the_slots_of_a_slab_that_moves_to_disk_count_as_spilled) {
  const auto rig = std::make_unique<InstantPager>(kLimitPages);
  rig->scan(2 * kLimitPages);
  const std::uint64_t stored_bytes = rig->counters.remote_bytes.get();
  cr_assert(stored_bytes > 0 && rig->counters.spilled_bytes.get() == 0);
  rig->store.on_disk = true;
  rig->pager.trim();
  cr_expect(rig->counters.remote_bytes.get() == 0 && rig->counters.spilled_bytes.get() == stored_bytes);
  rig->pager.discard(kAllPages);
  cr_expect_eq(rig->counters.remote_bytes.get() + rig->counters.spilled_bytes.get(), 0);
}

}  // namespace farheap
