// The slots that a compacted slab has kept. They lie in order and without gaps in a smaller area, so a
// slot's page there is its rank among them. Constant once it is made.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace farheap {

class Packing {
 public:
  // No node grants less.
  static constexpr std::uint32_t kMinPages = 16;

  // `kept` has a bit for each slot of the slab. Others are added, up to kMinPages.
  explicit Packing(std::vector<std::uint64_t> kept);

  std::uint32_t pages() const { return pages_; }
  std::uint64_t kept_in(std::uint32_t group) const { return kept_[group]; }
  std::uint32_t rank_of(std::uint32_t slot) const;

 private:
  std::vector<std::uint64_t> kept_;
  std::vector<std::uint32_t> kept_before_;  // For each group.
  std::uint32_t pages_ = 0;
};

// Null stands for a whole slab, in which each slot has the page of its own number.
using SharedPacking = std::shared_ptr<const Packing>;

}  // namespace farheap
