// The completion policies that calibrated completions are measured against. They ignore every mark, as a
// device that knows nothing of its callers must. One thread calls each.
#pragma once

#include "core/channel/notify_policy.h"

namespace farheap::bench {

// Announces once `threshold` completions are held, or `patience` has passed. A threshold of 1 notifies
// always.
class Coalescing final : public NotifyPolicy {
 public:
  enum class Timer : std::uint8_t {
    kFromFirst,   // Static coalescing.
    kFromLatest,  // Adaptive coalescing: waits for the end of a burst.
  };

  Coalescing(Timer timer, unsigned threshold, Duration patience)
      : timer_(timer), threshold_(threshold), patience_(patience) {}

  bool on_completion(Mark /*mark*/, Instant now) override {
    if (++held_ == 1 || timer_ == Timer::kFromLatest) deadline_ = now + patience_;
    return held_ >= threshold_ || now >= deadline_;
  }

  Instant deadline() const override { return deadline_; }

  void on_announced(Instant /*now*/) override {
    held_ = 0;
    deadline_ = kNever;
  }

 private:
  Timer timer_;
  unsigned threshold_;
  Duration patience_;
  unsigned held_ = 0;
  Instant deadline_ = kNever;
};

}  // namespace farheap::bench
