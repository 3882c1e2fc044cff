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

  // How long to poll this time.
  constexpr Duration next_spin() {
    if (credit_ > 0) return kSpin;
    return ++sleeps_ % kSleepsPerTrial == 0 ? kSpin : Duration::zero();
  }

  // Whether work came during the spin. It also fails when the spin kept the program off its core.
  constexpr void on_spin(bool found_work) {
    credit_ = std::clamp(credit_ + (found_work ? 1 : -2), 0, kMaxCredit);
  }

 private:
  static constexpr int kMaxCredit = 16;
  static constexpr unsigned kSleepsPerTrial = 32;

  int credit_ = 0;
  unsigned sleeps_ = 0;
};

}  // namespace farheap
