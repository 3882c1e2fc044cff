// The pager's sense of time. It counts pages that come or go, and a turnover is as many as fit in memory,
// so that rules measured in it hold at any limit.
#pragma once

#include <array>
#include <cstdint>

namespace farheap {

inline constexpr std::uint32_t kTicksPerTurnover = 256;

// What is left of a weight that loses a part in `lifetime` at every tick.
template <std::uint32_t lifetime>
float left_after(std::uint32_t ticks) {
  static constexpr auto kWeights = [] {
    std::array<float, std::size_t{8} * lifetime> weights{1};
    for (std::size_t tick = 1; tick < weights.size(); ++tick) {
      weights[tick] = weights[tick - 1] * (1 - 1.0F / lifetime);
    }
    return weights;
  }();
  return ticks < kWeights.size() ? kWeights[ticks] : 0;
}

}  // namespace farheap
