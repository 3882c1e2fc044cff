#include "core/store/slots/slot_map.h"

#include <criterion/criterion.h>

#include "core/base/random.h"

namespace farheap {

TestSuite(slot_map, .timeout = 60);

Test(slot_map, prefers_a_free_group_to_a_hole) {
  SlotMap map(256);
  cr_assert_eq(map.take(256).count, 256);
  map.release(3);
  for (std::uint32_t slot = 128; slot < 200; ++slot) map.release(slot);
  const SlotMap::Run run = map.take(100);
  cr_assert_eq(run.first, 128);
  cr_assert_eq(run.count, 72);
  cr_assert_not(map.has_long_run());
  cr_assert_eq(map.take(100).first, 3);
}

Test(slot_map, agrees_with_a_plain_model) {
  constexpr std::uint32_t kSlots = 320;
  Random random(7);
  SlotMap map(kSlots);
  std::vector<unsigned> references(kSlots);
  for (int step = 0; step < 3000; ++step) {
    if (random.one_in(50)) {
      for (std::uint32_t slot = 0; slot < kSlots; ++slot) {
        if (references[slot] == 0) continue;
        map.retain(slot);
        ++references[slot];
      }
    } else if (map.free() > 0 && random.one_in(2)) {
      const SlotMap::Run run = map.take(1 + random.below(100));
      cr_assert_gt(run.count, 0);
      for (std::uint32_t slot = run.first; slot < run.first + run.count; ++slot) {
        if (references.at(slot) > 0) cr_assert_fail("step %d gave out slot %u", step, slot);
        references[slot] = 1;
      }
    } else {
      const std::uint32_t first = random.below(kSlots);
      for (std::uint32_t slot = first; slot < std::min(kSlots, first + 80); ++slot) {
        if (references[slot] == 0) continue;
        if (map.release(slot) != (--references[slot] == 0)) cr_assert_fail("step %d miscounted", step);
      }
    }
    std::uint32_t free = 0;
    std::uint32_t in_groups = 0;
    for (std::uint32_t slot = 0, in_this = 0; slot < kSlots; ++slot) {
      if (slot % SlotMap::kGroupSlots == 0) in_this = 0;
      if (references[slot] > 0) continue;
      ++free;
      if (++in_this == SlotMap::kGroupSlots) in_groups += in_this;
    }
    cr_assert_eq(map.free(), free);
    cr_assert_eq(map.free_in_groups(), in_groups);
  }
}

}  // namespace farheap
