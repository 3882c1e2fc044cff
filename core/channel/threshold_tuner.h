// Calibrates how many completions to hold at most: the smallest count at which throughput levels off.
//
// It times a trial of completions at its present choice, at twice that and at half, moves one step if a
// neighbour is better, and rests once neither is. One thread.
#pragma once

#include <cstdint>

#include "core/base/units.h"

namespace farheap {

class ThresholdTuner {
 public:
  static constexpr std::uint32_t kMinThreshold = 8;
  static constexpr std::uint32_t kInitialThreshold = 32;
  static constexpr std::uint32_t kMaxThreshold = 128;
  static constexpr std::uint32_t kTrialCompletions = 1024;
  static constexpr std::uint32_t kRestingTrials = 16;
  // Doubling must gain more than halving may lose, or the choice would swing between two steps.
  static constexpr int kGainToDoublePercent = 6;
  static constexpr int kLossToHalvePercent = 3;

  // The time from one completion to the next, under load.
  void record(Duration gap);

  // What to use now, which during a trial is a neighbour of `choice`.
  std::uint32_t threshold() const;
  std::uint32_t choice() const { return choice_; }

 private:
  enum class Trial : std::uint8_t { kChoice, kDouble, kHalf };

  void finish_trial();
  void choose(Duration time_at_half);

  std::uint32_t choice_ = kInitialThreshold;
  Trial trial_ = Trial::kChoice;
  std::uint32_t trials_to_rest_ = 0;
  std::uint32_t completions_ = 0;
  Duration elapsed_{};
  Duration time_at_choice_{};
  Duration time_at_double_{};
};

}  // namespace farheap
