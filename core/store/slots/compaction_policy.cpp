#include "core/store/slots/compaction_policy.h"

#include <algorithm>
#include <utility>

namespace farheap {
namespace {

constexpr std::uint64_t kHeldPerEightUsed = 15;
constexpr std::uint64_t kSpareSlabs = 2;

std::uint32_t packed_pages(const Slab& slab) { return std::max(slab.slots.used(), Packing::kMinPages); }

bool is_worth_packing(const Slab& slab) {
  return slab.slots.used() > 0 && 3 * packed_pages(slab) <= 2 * slab.slots.capacity();
}

}  // namespace

CompactionPolicy::Choice CompactionPolicy::choose(Instant now) {
  const bool on_nodes = holds_too_much(false);
  const bool on_disk = holds_too_much(true);
  if (!on_nodes && !on_disk) {
    too_much_since_ = kNever;
    return {};
  }
  too_much_since_ = std::min(too_much_since_, now);
  if (now < too_much_since_ + kDelay) return {.due = too_much_since_ + kDelay};
  const Choice first = on_nodes ? sparsest(false, now) : Choice{};
  if (first.slab != nullptr || !on_disk) return first;
  const Choice second = sparsest(true, now);
  return {.slab = second.slab, .due = std::min(first.due, second.due)};
}

bool CompactionPolicy::holds_too_much(bool spilled) const {
  std::uint64_t held = 0;
  std::uint64_t used = 0;
  for (const Slab* slab : slabs_.all()) {
    if (slab->spilled != spilled || slab->copies.empty()) continue;
    held += slab->slots.capacity();
    used += slab->slots.used();
  }
  return held > used * kHeldPerEightUsed / 8 + kSpareSlabs * options_.first_slab_pages;
}

// The newest slab comes last: it is sparse because it is still being filled.
CompactionPolicy::Choice CompactionPolicy::sparsest(bool spilled, Instant now) const {
  const Slab* newest = nullptr;
  for (const Slab* slab : slabs_.all()) {
    if (slab->spilled == spilled && slab->slots.used() > 0) newest = slab;
  }
  const auto rank = [&](const Slab& slab) {
    return std::pair(&slab == newest, static_cast<double>(slab.slots.used()) / slab.slots.capacity());
  };
  Choice choice;
  for (Slab* slab : slabs_.all()) {
    if (slab->spilled != spilled || !is_worth_packing(*slab)) continue;
    const bool has_room = std::ranges::all_of(slab->copies, [&](const SlabCopy& copy) {
      return nodes_[copy.node].largest_grant_pages >= packed_pages(*slab);
    });
    if (!has_room) choice.due = now + NodeSet::kRefusalTime;
    if (!has_room || !slabs_.takes_writes(*slab)) continue;
    if (choice.slab == nullptr || rank(*slab) < rank(*choice.slab)) choice.slab = slab;
  }
  return choice;
}

}  // namespace farheap
