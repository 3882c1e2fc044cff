// How many workers should help the pager. One is added each time a backlog outlasts a bound while cores
// are free; all are parked once it is gone.
#pragma once

#include <algorithm>
#include <chrono>

#include "core/base/units.h"

namespace farheap {

class WorkerGovernor {
 public:
  static constexpr Duration kBacklogBound = std::chrono::microseconds{500};
  static constexpr Duration kQuietBound = std::chrono::milliseconds{2};
  static constexpr Duration kRestAfterCrowding = std::chrono::milliseconds{50};

  explicit constexpr WorkerGovernor(unsigned most) : most_(most) {}

  constexpr unsigned workers() const { return workers_; }

  // After each step of the pager. `backlog` is whether it had more to do than its workers had taken.
  constexpr void observe(Instant now, bool backlog) {
    if (now - last_backlog_ > kQuietBound) {
      workers_ = 0;
      backlog_since_ = now;
    }
    if (!backlog) return;
    last_backlog_ = now;
    if (now - backlog_since_ < kBacklogBound || now < rest_until_) return;
    workers_ = std::min(workers_ + 1, most_);
    backlog_since_ = now;
  }

  // A worker had to wait for a core, so there was none to spare.
  constexpr void on_crowding(Instant now) {
    workers_ -= std::min(workers_, 1U);
    rest_until_ = now + kRestAfterCrowding;
  }

 private:
  unsigned most_;
  unsigned workers_ = 0;
  Instant backlog_since_{};
  Instant last_backlog_{};
  Instant rest_until_{};
};

}  // namespace farheap
