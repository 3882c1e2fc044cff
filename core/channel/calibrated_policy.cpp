#include "core/channel/calibrated_policy.h"

namespace farheap {

bool CalibratedPolicy::on_completion(Mark mark, Instant now) {
  // The gap after a mark is the submitter's own time, and says nothing of the lane's pace.
  const Duration gap = now - last_completion_;
  if (inside_batch_ && gap <= GapEstimator::kMaxDelay) {
    gaps_.record(gap);
    tuner_.record(gap);
  }
  last_completion_ = now;
  inside_batch_ = mark == Mark::kNone;
  ++held_;
  return mark != Mark::kNone || held_ >= tuner_.threshold();
}

std::unique_ptr<NotifyPolicy> make_policy(const NotifyPolicyFactory& factory) {
  return factory ? factory() : std::make_unique<CalibratedPolicy>();
}

}  // namespace farheap
