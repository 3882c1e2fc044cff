// Learns which kinds of page are cheapest to evict, from what became of those that were. For the pager's
// thread.
//
// A kind's rate is what its evicted pages cost by coming back, for each turnover that they stayed away.
// An absence counts less as it goes on, so that old choices do not hide new ones. Evidence fades, and a
// kind with none looks better than average: that is how every kind comes to be tried again.
#pragma once

#include <array>
#include <cstdint>

#include "core/paging/table/fading.h"

namespace farheap {

class ReturnRates {
 public:
  using Kind = std::uint8_t;
  static constexpr std::size_t kKinds = 210;

  using Rates = std::array<float, kKinds>;

  // `handicaps` are added to what is measured, to decide between kinds that hardly come back.
  explicit ReturnRates(const Rates& handicaps) : handicaps_(handicaps), rates_(handicaps) {}

  // A resident page was picked at random.
  void on_seen(Kind kind) { ++kinds_[kind].seen; }
  void on_departure(Kind kind) { ++kinds_[kind].away; }
  // `cost` is in faults, and zero for a page that was freed.
  void on_absence_ended(Kind kind, std::uint32_t ticks, double cost);
  // `capacity` is the pages of a turnover.
  void tick(std::uint64_t capacity);

  float rate_of(Kind kind) const { return rates_[kind]; }
  // The highest rate worth settling for: it would take too long to find better pages.
  float bar() const { return bar_; }

 private:
  struct Record {
    double seen = 0;
    double away = 0;  // Pages, each weighed by how lately it left.
    double absence = 0;
    double cost = 0;
  };

  void place_bar();

  std::array<Record, kKinds> kinds_{};
  Rates handicaps_;
  Rates rates_;
  float bar_ = 0;
};

}  // namespace farheap
