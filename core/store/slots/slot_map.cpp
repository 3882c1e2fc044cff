#include "core/store/slots/slot_map.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/base/log.h"

namespace farheap {
namespace {

constexpr std::uint64_t kWholeGroup = ~std::uint64_t{0};

}  // namespace

SlotMap::SlotMap(std::uint32_t slots) : used_(slots / kGroupSlots), free_groups_(slots / kGroupSlots) {
  CHECK(slots > 0 && slots % kGroupSlots == 0);
}

SlotMap::Run SlotMap::take(std::uint32_t wanted) {
  CHECK(free() > 0);
  if (!is_free(cursor_) || (!in_long_run_ && free_groups_ > 0)) seek();
  Run run{.first = cursor_};
  while (run.count < wanted && is_free(cursor_)) {
    const std::uint32_t group = cursor_ / kGroupSlots;
    const std::uint32_t place = cursor_ % kGroupSlots;
    const std::uint64_t taken = taken_in(group);
    const auto gap = static_cast<std::uint32_t>(std::countr_zero(taken >> place));
    const std::uint32_t count = std::min({gap, kGroupSlots - place, wanted - run.count});
    if (taken == 0) --free_groups_;
    used_[group] |= kWholeGroup >> (kGroupSlots - count) << place;
    cursor_ += count;
    run.count += count;
  }
  used_count_ += run.count;
  return run;
}

void SlotMap::seek() {
  in_long_run_ = free_groups_ > 0;
  std::uint32_t group = cursor_ / kGroupSlots % groups();
  while (in_long_run_ ? taken_in(group) != 0 : taken_in(group) == kWholeGroup) {
    if (++group == groups()) group = 0;
  }
  cursor_ = group * kGroupSlots + std::countr_one(taken_in(group));
}

void SlotMap::retain(std::uint32_t slot) {
  CHECK(slot < size() && is_used(slot));
  if (extra_references_.empty()) extra_references_.resize(size());
  CHECK(extra_references_[slot] < std::numeric_limits<std::uint16_t>::max());
  ++extra_references_[slot];
}

bool SlotMap::release(std::uint32_t slot) {
  CHECK(slot < size() && is_used(slot));
  if (!extra_references_.empty() && extra_references_[slot] > 0) {
    --extra_references_[slot];
    return false;
  }
  const std::uint32_t group = slot / kGroupSlots;
  used_[group] &= ~bit_of(slot);
  --used_count_;
  if (taken_in(group) == 0) ++free_groups_;
  return true;
}

void SlotMap::set_packing(SharedPacking packing) {
  packing_ = std::move(packing);
  free_groups_ = 0;
  for (std::uint32_t group = 0; group < groups(); ++group) {
    CHECK((used_[group] & absent_in(group)) == 0);
    if (taken_in(group) == 0) ++free_groups_;
  }
}

}  // namespace farheap
