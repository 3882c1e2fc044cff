// What is known of 64 adjacent pages. Those that are away show how busy the others are: a program that
// keeps coming back for them is probably using their neighbours too.
#pragma once

#include <bit>
#include <cstdint>

#include "core/paging/table/fading.h"
#include "core/paging/table/page.h"

namespace farheap {

struct Tile {
  static constexpr Page kPages = 64;

  static constexpr std::uint64_t bit_of(Page page) { return std::uint64_t{1} << page % kPages; }

  // Brings `returns` and `absence` up to date. Call it before reading them, or changing `away`.
  void age_to(std::uint32_t now) {
    if (now == tick) return;
    constexpr std::uint32_t kLifetime = kTicksPerTurnover / 2;
    const float left = left_after<kLifetime>(now - tick);
    returns = returns * left > 1e-6F ? returns * left : 0;
    absence = (absence * left > 1e-6F ? absence * left : 0) +
              static_cast<float>(std::popcount(away)) * (1 - left) * kLifetime / kTicksPerTurnover;
    tick = now;
  }

  // How often an absent page here is wanted in a turnover. With no evidence, once.
  float heat() const { return (returns + 0.5F) / (absence + 0.5F); }

  std::uint64_t ordinary = 0;  // A bit for each resident page whose residency is kOrdinary.
  std::uint64_t away = 0;      // A bit for each page that was chosen for eviction, and is not back.
  float returns = 0;           // Recent ones count most, as in `absence`.
  float absence = 0;           // In pages times turnovers.
  std::uint32_t tick = 0;
  std::uint32_t place = 0;  // In the list of tiles that have ordinary pages.
};

}  // namespace farheap
