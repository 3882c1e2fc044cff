#include "core/store/slots/slot_map.h"

#include <algorithm>
#include <bit>

#include "core/base/log.h"

namespace farheap {
namespace {

constexpr std::uint64_t kWholeGroup = ~std::uint64_t{0};

}  // namespace

SlotMap::SlotMap(std::uint32_t slots) : used_(slots / kGroupSlots) {
  CHECK(slots > 0 && slots % kGroupSlots == 0);
  recount();
}

SlotMap::Run SlotMap::take(std::uint32_t wanted) {
  CHECK(free_count_ > 0);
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
  free_count_ -= run.count;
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

void SlotMap::release(std::uint32_t slot) {
  const std::uint32_t group = slot / kGroupSlots;
  CHECK(group < groups() && (used_[group] & bit_of(slot)) != 0);
  used_[group] &= ~bit_of(slot);
  --used_count_;
  if (is_frozen(slot)) return;
  ++free_count_;
  if (taken_in(group) == 0) ++free_groups_;
}

void SlotMap::freeze_used() {
  frozen_.resize(groups());
  for (std::uint32_t group = 0; group < groups(); ++group) frozen_[group] |= used_[group];
}

void SlotMap::freeze_all() {
  frozen_.assign(groups(), kWholeGroup);
  free_count_ = 0;
  free_groups_ = 0;
}

void SlotMap::thaw() {
  frozen_ = std::vector<std::uint64_t>();
  recount();
}

void SlotMap::recount() {
  free_count_ = size() - used_count_;
  free_groups_ = std::ranges::count(used_, 0);
}

}  // namespace farheap
