// Decides how many of the pages on each side of a fault should come with it. For the pager's thread.
//
// Fetching neighbours hides the faults that would show whether it pays. So now and then one is made a
// witness: it is left absent for a while, to see whether it is wanted. The likelihood is kept for each ring
// of distance, and apart for faults in different settings, such as just after another one nearby.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/base/random.h"
#include "core/paging/evict/replacement.h"

namespace farheap {

class Neighbours {
 public:
  // The absent pages within this distance on one side, if they are in the same state as the fault's own.
  struct Reach {
    std::uint64_t pages = 0;
    float likelihood = 0;  // That one of the furthest is wanted.
  };
  struct Verdict {
    Reach above;
    Reach below;
  };

  Neighbours(const PageTable& table, Replacement& replacement) : table_(table), replacement_(replacement) {
    witnesses_.reserve(kUsualWitnesses);
  }

  // What a far page costs against a fault, as a multiple of that on shm.
  void set_page_cost(float cost) { page_cost_ = cost; }

  // For a fault on an empty or far page.
  Verdict on_fault(Page page, bool in_stream);
  // A witness must not come as a neighbour.
  bool is_witness(Page page) const { return watched_[place_of(page)] == page; }

 private:
  // Each ring is from one of these distances to just short of the next.
  static constexpr std::array<std::uint64_t, 5> kRingEdges = {1, 2, 4, 16, 64};
  static constexpr std::size_t kSettings = 84;
  static constexpr std::size_t kHistory = 32;
  static constexpr std::size_t kUsualWitnesses = 256;
  static constexpr unsigned kWatchBits = 11;

  // Both fade together, so their ratio is recent.
  struct Tally {
    float likelihood() const { return wanted / (watched + 1); }

    float watched = 0;
    float wanted = 0;
  };
  using Side = std::array<Tally, kRingEdges.size() - 1>;
  struct Witness {
    Page page = 0;
    PageState state = PageState::kEmpty;
    std::uint64_t due = 0;  // In arrivals.
    Tally* tally = nullptr;
  };

  static std::size_t place_of(Page page) { return page * 0x9e3779b97f4a7c15 >> (64 - kWatchBits); }
  std::uint64_t horizon() const;
  void hear_witnesses();
  std::size_t setting_of(Page page, bool far, bool in_stream);
  Reach decide(Side& side, Page page, std::int64_t direction, float least_likelihood);

  const PageTable& table_;
  Replacement& replacement_;
  std::array<std::array<Side, 2>, kSettings> tallies_{};
  std::vector<Witness> witnesses_;  // From `heard_` on. It grows only to a new high-water mark.
  std::size_t heard_ = 0;
  std::array<Page, std::size_t{1} << kWatchBits> watched_{};
  std::array<Page, kHistory> recent_faults_{};
  std::size_t faults_ = 0;
  float page_cost_ = 1;
  Random random_{1};
};

}  // namespace farheap
