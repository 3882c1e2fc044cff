// Which slots of one slab are in use, and by how many references. It costs one bit a slot, and two bytes
// more once any slot has been shared. One thread at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "core/store/slots/packing.h"

namespace farheap {

class SlotMap {
 public:
  // Slots come in groups. A wholly free group is what makes a long run.
  static constexpr std::uint32_t kGroupSlots = 64;

  struct Run {
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  // `slots` is a whole number of groups.
  explicit SlotMap(std::uint32_t slots);

  // Takes up to `wanted` adjacent slots: where the last run ended if it can, else from the next free
  // group, else from the next hole. There must be a free slot.
  Run take(std::uint32_t wanted);
  // `take` gives a slot its first reference. `release` returns true if it dropped the last.
  void retain(std::uint32_t slot);
  bool release(std::uint32_t slot);

  // A packing of the slots that are now in use.
  SharedPacking pack() const { return std::make_shared<Packing>(used_); }
  // From now on `take` gives only slots that the packing has kept. It must have all that are in use.
  void set_packing(SharedPacking packing);
  const SharedPacking& packing() const { return packing_; }

  // True if `take` would not have to fall back on a hole.
  bool has_long_run() const { return free_groups_ > 0 || (in_long_run_ && is_free(cursor_)); }
  bool is_used(std::uint32_t slot) const { return (used_[slot / kGroupSlots] & bit_of(slot)) != 0; }
  std::uint64_t used_in(std::uint32_t group) const { return used_[group]; }

  std::uint32_t size() const { return groups() * kGroupSlots; }
  std::uint32_t capacity() const { return packing_ != nullptr ? packing_->pages() : size(); }
  std::uint32_t groups() const { return used_.size(); }
  std::uint32_t used() const { return used_count_; }
  std::uint32_t free() const { return capacity() - used_count_; }
  std::uint32_t free_in_groups() const { return free_groups_ * kGroupSlots; }

 private:
  static std::uint64_t bit_of(std::uint32_t slot) { return std::uint64_t{1} << (slot % kGroupSlots); }
  std::uint64_t absent_in(std::uint32_t group) const {
    return packing_ != nullptr ? ~packing_->kept_in(group) : 0;
  }
  std::uint64_t taken_in(std::uint32_t group) const { return used_[group] | absent_in(group); }
  bool is_free(std::uint32_t slot) const {
    return slot < size() && (taken_in(slot / kGroupSlots) & bit_of(slot)) == 0;
  }
  void seek();

  std::vector<std::uint64_t> used_;
  std::vector<std::uint16_t> extra_references_;  // Beyond the first. Empty until there is one.
  SharedPacking packing_;
  std::uint32_t used_count_ = 0;
  std::uint32_t free_groups_ = 0;
  std::uint32_t cursor_ = 0;
  bool in_long_run_ = false;
};

}  // namespace farheap
