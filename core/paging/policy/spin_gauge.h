// Whether a thread with nothing to do should poll for a moment before it sleeps. Being woken from another
// core costs as much as serving a fault, so polling pays while the next piece of work keeps coming soon.
#pragma once

#include <algorithm>
#include <chrono>

#include "core/base/units.h"

namespace farheap {

class SpinGauge {
 public:
  static constexpr Duration kSpin = std::chrono::microseconds{60};
  // A polling thread offers its core to others. One that keeps it this long has real use for it.
  static constexpr Duration kDisplacement = std::chrono::microseconds{700};

  constexpr bool should_spin(Instant now) {
    return now >= rest_until_ && (credit_ > 0 || ++sleeps_ % kSleepsPerTrial == 0);
  }

  constexpr void on_spin(Instant start, Instant end, bool found_work) {
    credit_ = std::clamp(credit_ + (found_work ? 1 : -2), 0, kMaxCredit);
    if (end - start > kDisplacement) rest_until_ = end + std::min(kRestPerLoss * (end - start), kLongestRest);
  }

 private:
  static constexpr int kMaxCredit = 16;
  static constexpr unsigned kSleepsPerTrial = 32;
  static constexpr int kRestPerLoss = 16;
  static constexpr Duration kLongestRest = std::chrono::milliseconds{200};

  int credit_ = 0;
  unsigned sleeps_ = 0;
  Instant rest_until_{};
};

}  // namespace farheap
