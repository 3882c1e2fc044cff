// How many threads a pager thread's load has earned, itself included. They double while it spends much of its
// time on work that can be shared, and halve when it does not, or when sharing turns out no faster, as it
// does where the program needs the cores.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>

#include "core/base/units.h"

namespace farheap {

class WorkerGauge {
 public:
  // With less to do, a thread saves less than it costs to hand the work over.
  static constexpr Duration kLeastShare = std::chrono::microseconds{8};

  constexpr std::size_t width() const { return width_; }
  constexpr std::size_t threads_for(Duration work) const {
    return std::clamp<std::size_t>(work / kLeastShare, 1, width_);
  }

  // For work that was enough to share. `alone` is what it would have taken one thread.
  constexpr void on_work(Duration taken, Duration alone) {
    taken_ += taken;
    alone_ += alone;
  }

  // Judges the time since the last review.
  constexpr void review(Instant now, std::size_t most) {
    const Duration elapsed = now - std::exchange(reviewed_at_, now);
    if (width_ > 1 && taken_ > alone_ * 7 / 8) {
      width_ /= 2;
      rest_ = now < rest_until_ + kLongestRest ? std::min(2 * rest_, kLongestRest) : kShortestRest;
      rest_until_ = now + rest_;
    } else if (taken_ < elapsed / 16) {
      width_ /= 2;
    } else if (taken_ > elapsed / 4 && now >= rest_until_) {
      width_ *= 2;
    }
    width_ = std::max<std::size_t>(std::min(width_, most), 1);
    taken_ = alone_ = {};
  }

 private:
  static constexpr Duration kShortestRest = std::chrono::milliseconds{250};
  static constexpr Duration kLongestRest = std::chrono::seconds{4};

  std::size_t width_ = 1;
  Duration taken_{};
  Duration alone_{};
  Instant reviewed_at_{};
  Duration rest_ = kShortestRest;
  Instant rest_until_{};
};

}  // namespace farheap
