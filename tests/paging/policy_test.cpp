// The rules for batches, spinning and workers.
#include <criterion/criterion.h>

#include <array>

#include "core/paging/policy/batch_sizer.h"
#include "core/paging/policy/spin_gauge.h"
#include "core/paging/policy/worker_gauge.h"

using namespace farheap;
using namespace std::chrono_literals;

TestSuite(policy, .timeout = 30);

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

namespace {

struct Reviews {
  // One review, after 50 ms with so much work that could be shared.
  std::size_t after(Duration taken, Duration alone, std::size_t most = 16) {
    gauge.on_work(taken, alone);
    gauge.review(now += 50ms, most);
    return gauge.width();
  }

  WorkerGauge gauge;
  Instant now;
};

}  // namespace

Test(policy, workers_come_and_go_with_the_load) {
  Reviews reviews;
  cr_assert_eq(reviews.after(5ms, 5ms), 1);
  for (const unsigned width : {1, 2, 4}) cr_assert_eq(reviews.after(20ms, width * 20ms), 2 * width);
  cr_assert_eq(reviews.after(20ms, 160ms, 12), 12);
  cr_assert_eq(reviews.gauge.threads_for(WorkerGauge::kLeastShare), 1);
  cr_assert_eq(reviews.gauge.threads_for(3 * WorkerGauge::kLeastShare), 3);
  cr_assert_eq(reviews.gauge.threads_for(1s), 12);
  cr_assert_eq(reviews.after(8ms, 80ms), 12);
  for (const unsigned width : {6, 3, 1}) cr_assert_eq(reviews.after(0ms, 0ms), width);
}

Test(policy, workers_that_gain_nothing_are_tried_ever_more_seldom) {
  Reviews reviews;
  std::array<int, 2> trials{};
  for (int& count : trials) {
    for (int review = 0; review < 200; ++review) count += reviews.after(30ms, 30ms) > 1 ? 1 : 0;
  }
  cr_assert(trials[0] > trials[1] && trials[1] >= 1 && trials[1] <= 3, "%d, then %d", trials[0], trials[1]);
}
