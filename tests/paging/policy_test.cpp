// The rules for batches, workers and spinning.
#include <criterion/criterion.h>

#include "core/paging/policy/batch_sizer.h"
#include "core/paging/policy/pause_gauge.h"
#include "core/paging/policy/spin_gauge.h"
#include "core/paging/policy/worker_governor.h"

using namespace farheap;
using namespace std::chrono_literals;

TestSuite(policy, .timeout = 30);

namespace {

Instant work_for(WorkerGovernor& governor, Instant now, Duration length, bool backlog) {
  for (const Instant end = now + length; now < end; now += 50us) governor.observe(now, backlog);
  return now;
}

}  // namespace

Test(policy, a_batch_grows_with_a_backlog_and_shrinks_for_a_waiting_thread) {
  BatchSizer sizer{4, 32};
  for (const unsigned expected : {8, 16, 32, 32}) {
    sizer.adapt(true, false);
    cr_assert_eq(sizer.size(), expected);
  }
  sizer.adapt(false, false);
  cr_assert_eq(sizer.size(), 32);
  for (const unsigned expected : {16, 8, 4, 4}) {
    sizer.adapt(false, true);
    cr_assert_eq(sizer.size(), expected);
  }
}

Test(policy, workers_come_with_a_lasting_backlog_and_go_with_it) {
  WorkerGovernor governor{3};
  Instant now = work_for(governor, Instant{1s}, WorkerGovernor::kBacklogBound / 2, true);
  cr_assert_eq(governor.workers(), 0);
  now = work_for(governor, now, WorkerGovernor::kBacklogBound, true);
  cr_assert_eq(governor.workers(), 1);
  now = work_for(governor, now, 10 * WorkerGovernor::kBacklogBound, true);
  cr_assert_eq(governor.workers(), 3);
  work_for(governor, now, 2 * WorkerGovernor::kQuietBound, false);
  cr_assert_eq(governor.workers(), 0);
}

Test(policy, a_host_with_one_core_gets_no_workers) {
  WorkerGovernor governor{0};
  work_for(governor, Instant{1s}, 100ms, true);
  cr_assert_eq(governor.workers(), 0);
}

Test(policy, a_worker_that_had_no_core_is_not_replaced_at_once) {
  WorkerGovernor governor{2};
  Instant now = work_for(governor, Instant{1s}, 10ms, true);
  governor.on_crowding(now);
  now = work_for(governor, now, WorkerGovernor::kRestAfterCrowding / 2, true);
  cr_assert_eq(governor.workers(), 1);
  work_for(governor, now, WorkerGovernor::kRestAfterCrowding, true);
  cr_assert_eq(governor.workers(), 2);
}

Test(policy, spinning_goes_on_only_while_it_finds_work) {
  SpinGauge gauge;
  const auto spins_in = [&](int chances, bool found_work) {
    int spins = 0;
    for (int i = 0; i < chances; ++i) {
      if (!gauge.should_spin(Instant{1s})) continue;
      ++spins;
      gauge.on_spin(Instant{1s}, Instant{1s} + SpinGauge::kSpin, found_work);
    }
    return spins;
  };
  cr_assert_gt(spins_in(1000, true), 950);
  cr_assert_lt(spins_in(1000, false), 50);
  cr_assert_gt(spins_in(1000, true), 950);
}

Test(policy, spinning_rests_after_losing_the_core) {
  SpinGauge gauge;
  const Instant start{1s};
  gauge.on_spin(start, start + 1us, true);
  cr_assert(gauge.should_spin(start + 2us));
  gauge.on_spin(start, start + 3ms, true);
  cr_assert_not(gauge.should_spin(start + 10ms));
  cr_assert(gauge.should_spin(start + 1s));
}

Test(policy, only_scattered_victims_wait_for_a_pause) {
  PauseGauge gauge;
  cr_assert_not(gauge.waits_for_pause());
  for (int haul = 0; haul < 1000; ++haul) gauge.on_haul({.runs = 2, .pages = 128});
  cr_assert_not(gauge.waits_for_pause());
  for (int haul = 0; haul < 1000; ++haul) gauge.on_haul({.runs = 4, .pages = 6});
  cr_assert(gauge.waits_for_pause());
}

Test(policy, pauses_are_given_up_while_they_interrupt_other_threads_and_tried_again) {
  PauseGauge gauge;
  const auto bursts_in_1000 = [&gauge](Duration each_run) {
    constexpr Haul kHaul{.runs = 32, .pages = 32};
    int bursts = 0;
    for (int haul = 0; haul < 1000; ++haul) {
      const bool in_pause = gauge.waits_for_pause();
      gauge.on_haul(kHaul);
      if (in_pause) gauge.on_burst(kHaul, 32 * each_run);
      bursts += in_pause ? 1 : 0;
    }
    return bursts;
  };
  cr_assert_gt(bursts_in_1000(std::chrono::microseconds{1}), 950);
  cr_assert_lt(bursts_in_1000(std::chrono::microseconds{4}), 100);
  cr_assert_gt(bursts_in_1000(std::chrono::microseconds{1}), 950);
}

Test(policy, nothing_waits_for_a_pause_when_none_comes_or_eviction_has_stopped) {
  PauseGauge scattered;
  for (int haul = 0; haul < 1000; ++haul) scattered.on_haul({.runs = 1, .pages = 1});
  cr_assert(scattered.waits_for_pause());
  PauseGauge hinted = scattered;
  hinted.on_no_pause();
  cr_assert_not(hinted.waits_for_pause());
  scattered.on_arrivals(10'000);
  cr_assert_not(scattered.waits_for_pause());
}
