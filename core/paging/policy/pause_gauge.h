// Whether eviction should wait for a pause, when a thread is held up by a fault anyway.
//
// Each run that is taken out interrupts every core that is running the program, which costs both sides
// several times what the taking does. A core that has gone idle is left alone. So while victims are
// scattered they are best taken in bursts during faults, unless that is slow because other threads run on.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "core/base/units.h"

namespace farheap {

// What one round of eviction took out.
struct Haul {
  std::uint64_t runs = 0;
  std::uint64_t pages = 0;
};

class PauseGauge {
 public:
  // A burst is at least this long, since its first runs come before the core is idle.
  static constexpr std::uint64_t kBurstPages = 32;

  constexpr bool waits_for_pause() const {
    return pages_since_haul_ < kMemoryPages && recent_.pages < kShortRunPages * recent_.runs &&
           (credit_ > 0 || runs_since_burst_ >= kRunsPerTrial);
  }

  constexpr void on_arrivals(std::uint64_t pages) { pages_since_haul_ += pages; }

  constexpr void on_haul(Haul haul) {
    pages_since_haul_ = 0;
    runs_since_burst_ += haul.runs;
    recent_ = {.runs = recent_.runs + haul.runs, .pages = recent_.pages + haul.pages};
    if (recent_.pages > kMemoryPages) recent_ = {.runs = recent_.runs / 2, .pages = recent_.pages / 2};
  }

  // After `on_haul`, for one that was taken in a pause.
  constexpr void on_burst(Haul haul, Duration took) {
    const bool quiet =
        took < static_cast<int>(haul.runs) * kQuietRun + static_cast<int>(haul.pages) * kQuietPage;
    score(quiet);
  }

  // Pages had to go before a pause came.
  constexpr void on_no_pause() { score(false); }

 private:
  static constexpr std::uint64_t kShortRunPages = 8;
  static constexpr std::uint64_t kMemoryPages = 2048;
  static constexpr std::uint64_t kRunsPerTrial = 512;
  static constexpr int kMaxCredit = 24;
  // Taking pages out is quicker than this only if it interrupts nobody.
  static constexpr Duration kQuietRun = std::chrono::nanoseconds{2000};
  static constexpr Duration kQuietPage = std::chrono::nanoseconds{200};

  constexpr void score(bool paid) {
    credit_ = std::clamp(credit_ + (paid ? 3 : -1), 0, kMaxCredit);
    runs_since_burst_ = 0;
  }

  Haul recent_;
  std::uint64_t pages_since_haul_ = 0;
  std::uint64_t runs_since_burst_ = 0;
  int credit_ = 0;
};

}  // namespace farheap
