#include "core/store/slots/packing.h"

#include <bit>

#include "core/base/log.h"
#include "core/store/slots/slot_map.h"

namespace farheap {

Packing::Packing(std::vector<std::uint64_t> kept) : kept_(std::move(kept)) {
  for (const std::uint64_t group : kept_) pages_ += std::popcount(group);
  // Each turn sets the lowest bit that is clear.
  for (; pages_ < kMinPages; ++pages_) kept_.front() |= kept_.front() + 1;

  kept_before_.reserve(kept_.size());
  std::uint32_t before = 0;
  for (const std::uint64_t group : kept_) {
    kept_before_.push_back(before);
    before += std::popcount(group);
  }
}

std::uint32_t Packing::rank_of(std::uint32_t slot) const {
  const std::uint32_t group = slot / SlotMap::kGroupSlots;
  const std::uint64_t bit = std::uint64_t{1} << (slot % SlotMap::kGroupSlots);
  CHECK((kept_[group] & bit) != 0);
  return kept_before_[group] + std::popcount(kept_[group] & (bit - 1));
}

}  // namespace farheap
