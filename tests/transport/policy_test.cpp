// The rules of calibrated completions, on a made-up clock.
#include <criterion/criterion.h>

#include <algorithm>

#include "core/channel/calibrated_policy.h"

namespace farheap {
namespace {

using std::chrono::microseconds;

constexpr Instant kStart{std::chrono::seconds{1}};

// Runs the tuner against a lane whose time for each completion stops improving at a threshold of `knee`.
void load(ThresholdTuner& tuner, std::uint32_t knee) {
  for (std::uint32_t count = 0; count < 60 * ThresholdTuner::kTrialCompletions; ++count) {
    tuner.record(Duration{1000 + 1000 * knee / std::min(tuner.threshold(), knee)});
  }
}

void feed(GapEstimator& gaps, Duration usual, Duration rare, std::uint32_t rare_percent) {
  for (std::uint32_t count = 0; count < 10 * GapEstimator::kGapsPerEstimate; ++count) {
    gaps.record(count % 100 < rare_percent ? rare : usual);
  }
}

bool is_just_above(Duration value, Duration floor) { return value >= floor && value <= floor * 9 / 8; }

}  // namespace

TestSuite(calibration, .timeout = 60);

Test(calibration, delay_covers_all_but_the_rarest_gaps) {
  GapEstimator gaps;
  feed(gaps, microseconds{10}, microseconds{100}, 2);
  cr_assert(is_just_above(gaps.delay(), microseconds{10}));
  feed(gaps, microseconds{10}, microseconds{100}, 20);
  cr_assert(is_just_above(gaps.delay(), microseconds{100}));
}

Test(calibration, delay_follows_a_faster_load_and_ignores_pauses) {
  GapEstimator gaps;
  feed(gaps, microseconds{200}, {}, 0);
  feed(gaps, Duration{50}, std::chrono::seconds{1}, 20);
  cr_assert(gaps.delay() == GapEstimator::kMinDelay);
}

Test(calibration, threshold_settles_where_throughput_levels_off_and_follows_a_change) {
  ThresholdTuner tuner;
  for (const std::uint32_t knee : {64, 16, 128, 8, 32}) {
    load(tuner, knee);
    cr_assert(tuner.choice() == knee, "chose %u for a knee at %u", tuner.choice(), knee);
  }
}

Test(calibration, threshold_keeps_to_its_bounds) {
  ThresholdTuner tuner;
  load(tuner, 1);
  cr_assert(tuner.choice() == ThresholdTuner::kMinThreshold);
  load(tuner, 4096);
  cr_assert(tuner.choice() == ThresholdTuner::kMaxThreshold);
}

Test(calibration, marked_instructions_are_announced_at_once) {
  CalibratedPolicy policy;
  cr_assert(policy.on_completion(Mark::kUrgent, kStart));
  policy.on_announced(kStart);
  cr_assert(!policy.on_completion(Mark::kNone, kStart));
  cr_assert(policy.on_completion(Mark::kBarrier, kStart));
}

Test(calibration, unmarked_instructions_wait_for_the_threshold_or_a_moving_deadline) {
  CalibratedPolicy policy;
  cr_assert(policy.deadline() == kNever);
  Instant now = kStart;
  for (std::uint32_t held = 1; held < ThresholdTuner::kInitialThreshold; ++held) {
    now += microseconds{1};
    cr_assert(!policy.on_completion(Mark::kNone, now));
    cr_assert(policy.deadline() == now + GapEstimator::kInitialDelay);
  }
  cr_assert(policy.on_completion(Mark::kNone, now));
  policy.on_announced(now);
  cr_assert(policy.deadline() == kNever);
}

Test(calibration, the_time_between_batches_does_not_stretch_the_delay) {
  CalibratedPolicy policy;
  Instant now = kStart;
  for (std::uint32_t batch = 0; batch < 2 * GapEstimator::kGapsPerEstimate; ++batch) {
    policy.on_completion(Mark::kNone, now += microseconds{200});
    policy.on_completion(Mark::kBarrier, now += microseconds{8});
    policy.on_announced(now);
  }
  policy.on_completion(Mark::kNone, now);
  cr_assert(is_just_above(policy.deadline() - now, microseconds{8}));
}

}  // namespace farheap
