#include "core/channel/threshold_tuner.h"

#include <algorithm>

namespace farheap {

void ThresholdTuner::record(Duration gap) {
  elapsed_ += gap;
  if (++completions_ < kTrialCompletions) return;
  finish_trial();
  completions_ = 0;
  elapsed_ = {};
}

std::uint32_t ThresholdTuner::threshold() const {
  if (trial_ == Trial::kDouble) return std::min(choice_ * 2, kMaxThreshold);
  if (trial_ == Trial::kHalf) return std::max(choice_ / 2, kMinThreshold);
  return choice_;
}

void ThresholdTuner::finish_trial() {
  if (trials_to_rest_ > 0) {
    --trials_to_rest_;
  } else if (trial_ == Trial::kChoice) {
    time_at_choice_ = elapsed_;
    trial_ = Trial::kDouble;
  } else if (trial_ == Trial::kDouble) {
    time_at_double_ = elapsed_;
    trial_ = Trial::kHalf;
  } else {
    choose(elapsed_);
    trial_ = Trial::kChoice;
  }
}

void ThresholdTuner::choose(Duration time_at_half) {
  if (choice_ < kMaxThreshold && time_at_double_ * (100 + kGainToDoublePercent) < time_at_choice_ * 100) {
    choice_ *= 2;
  } else if (choice_ > kMinThreshold && time_at_half * 100 < time_at_choice_ * (100 + kLossToHalvePercent)) {
    choice_ /= 2;
  } else {
    trials_to_rest_ = kRestingTrials;
  }
}

}  // namespace farheap
