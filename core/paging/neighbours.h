// Decides whether a fault outside any stream should bring its neighbours with it. For the pager's thread.
//
// Fetching neighbours hides the faults that would show whether it pays. So one cluster in several is a
// control: it never gets neighbours, and the faults that follow in it measure how many were wanted.
#pragma once

#include <array>
#include <cstdint>

#include "core/paging/page.h"

namespace farheap {

class Neighbours {
 public:
  static constexpr Page kClusterPages = 16;

  static PageRange cluster_of(Page page) {
    return {round_down(page, kClusterPages), round_down(page, kClusterPages) + kClusterPages};
  }

  // `candidates` is how many other pages of the cluster would come. True if they should.
  bool on_fault(Page page, std::uint64_t candidates);

  bool paying() const;
  std::uint64_t likely_wanted(std::uint64_t pages) const {
    return pages * wanted_ / std::max<std::uint64_t>(offered_, 1);
  }

 private:
  static constexpr std::size_t kWatchedClusters = 32;

  std::array<Page, kWatchedClusters> watched_{};
  std::size_t next_watched_ = 0;
  std::uint64_t faults_ = 0;
  // Both fade together, so their ratio is recent.
  std::uint64_t offered_ = 0;
  std::uint64_t wanted_ = 0;
};

}  // namespace farheap
