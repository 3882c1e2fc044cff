// The rules for batches and spinning.
#include <criterion/criterion.h>

#include "core/paging/policy/batch_sizer.h"
#include "core/paging/policy/spin_gauge.h"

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
