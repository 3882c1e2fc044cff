// Calibrated completions: a marked instruction is announced at once, and unmarked ones wait until enough
// of them are held or none has followed for Δ. Both bounds are calibrated as the lane runs. One thread.
#pragma once

#include "core/channel/gap_estimator.h"
#include "core/channel/notify_policy.h"
#include "core/channel/threshold_tuner.h"

namespace farheap {

class CalibratedPolicy final : public NotifyPolicy {
 public:
  bool on_completion(Mark mark, Instant now) override;
  Instant deadline() const override { return held_ == 0 ? kNever : last_completion_ + gaps_.delay(); }
  void on_announced(Instant /*now*/) override { held_ = 0; }

 private:
  GapEstimator gaps_;
  ThresholdTuner tuner_;
  Instant last_completion_{};
  std::uint32_t held_ = 0;
  bool inside_batch_ = false;
};

// What `factory` makes, or a CalibratedPolicy if it is empty.
std::unique_ptr<NotifyPolicy> make_policy(const NotifyPolicyFactory& factory);

}  // namespace farheap
