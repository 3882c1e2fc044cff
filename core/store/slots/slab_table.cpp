#include "core/store/slots/slab_table.h"

#include <algorithm>
#include <tuple>

namespace farheap {

std::vector<NodeId> Slab::holders() const {
  std::vector<NodeId> nodes(copies.size());
  std::ranges::transform(copies, nodes.begin(), &SlabCopy::node);
  return nodes;
}

std::uint32_t Slab::held_pages() const {
  std::uint32_t pages = slots.capacity();
  for (const SlabCopy& copy : copies)
    pages = std::max(pages, copy.packing != nullptr ? copy.packing->pages() : slots.size());
  return pages;
}

const SlabCopy* Slab::outdated_copy() const {
  const auto copy = std::ranges::find_if(
      copies, [&](const SlabCopy& at) { return at.complete && at.packing != slots.packing(); });
  return copy == copies.end() ? nullptr : &*copy;
}

void Slab::call_off_repacking() {
  const SlabCopy* const outdated = outdated_copy();
  if (outdated == nullptr) return;
  const auto is_alike = [&](const SlabCopy& copy) {
    return !copy.complete || copy.packing == outdated->packing;
  };
  if (std::ranges::all_of(copies, is_alike)) slots.set_packing(outdated->packing);
}

Slab* SlabTable::add(std::uint32_t pages, bool spilled) {
  const std::size_t index = std::ranges::find(by_id_, nullptr, &std::unique_ptr<Slab>::get) - by_id_.begin();
  if (index == kMaxSlabs) return nullptr;
  if (index == by_id_.size()) by_id_.emplace_back();
  by_id_[index] = std::make_unique<Slab>(
      Slab{.id = static_cast<std::uint32_t>(index + 1), .slots = SlotMap(pages), .spilled = spilled});
  return slabs_.emplace_back(by_id_[index].get());
}

void SlabTable::remove(Slab& slab) {
  CHECK(slab.slots.used() == 0 && !slab.granting && !slab.moving);
  for (const SlabCopy& copy : slab.copies) nodes_[copy.node].retired.push_back(copy.area);
  if (current_ == &slab) current_ = nullptr;
  std::erase(slabs_, &slab);
  by_id_[slab.id - 1].reset();
}

void SlabTable::drop_copy(Slab& slab, const SlabCopy& copy) {
  nodes_[copy.node].retired.push_back(copy.area);
  slab.copies.erase(slab.copies.begin() + (&copy - slab.copies.data()));
  note_if_spilled(slab);
}

// A drain can leave a slab of the nodes with a copy on the disk, and then with no other.
void SlabTable::note_if_spilled(Slab& slab) {
  if (slab.spilled || slab.copies.size() != 1) return;
  if (!slab.copies.front().complete || !nodes_[slab.copies.front().node].is_spill()) return;
  slab.spilled = true;
  used_on_nodes_ -= slab.slots.used();
  used_in_spill_ += slab.slots.used();
  publish();
}

bool SlabTable::takes_writes(const Slab& slab) const {
  return slab.formed && !slab.copies.empty() && std::ranges::all_of(slab.copies, [&](const SlabCopy& copy) {
           return copy.complete && copy.packing == slab.slots.packing() && nodes_[copy.node].takes_writes();
         });
}

// Long runs come from the fullest slab, so that others can empty. Holes come from the emptiest, where
// they are largest.
Slab* SlabTable::best_slab() const {
  const auto rank = [](const Slab& slab) {
    const double free_share = static_cast<double>(slab.slots.free()) / slab.slots.capacity();
    const bool holes_only = !slab.slots.has_long_run();
    return std::tuple(slab.spilled, holes_only, holes_only ? -free_share : free_share);
  };
  Slab* best = nullptr;
  for (Slab* slab : slabs_) {
    if (slab->slots.free() == 0 || !is_open(*slab)) continue;
    if (best == nullptr || rank(*slab) < rank(*best)) best = slab;
  }
  return best;
}

bool SlabTable::has_free(std::size_t slots) const {
  if (current_ != nullptr && current_->slots.free() >= slots && is_open(*current_)) return true;
  std::size_t free = 0;
  for (const Slab* slab : slabs_) {
    if (slab->slots.free() > 0 && is_open(*slab)) free += slab->slots.free();
  }
  return free >= slots;
}

std::size_t SlabTable::allocate(std::span<Slot> slots) {
  if (current_ != nullptr && !is_open(*current_)) current_ = nullptr;
  std::size_t count = 0;
  while (count < slots.size()) {
    if (current_ == nullptr ||
        !(filling_holes_ ? current_->slots.free() > 0 : current_->slots.has_long_run())) {
      current_ = best_slab();
      if (current_ == nullptr) break;
      filling_holes_ = !current_->slots.has_long_run();
    }
    const SlotMap::Run run = current_->slots.take(std::min<std::size_t>(slots.size() - count, kMaxSlabPages));
    const std::uint32_t first = current_->id << kPlaceBits | run.first;
    for (std::uint32_t step = 0; step < run.count; ++step) slots[count++] = Slot{first + step};
    (current_->spilled ? used_in_spill_ : used_on_nodes_) += run.count;
  }
  publish();
  counters_.remote_peak_bytes.raise_to(used_on_nodes_ * kPageBytes);
  return count;
}

bool SlabTable::release(Slot slot) {
  Slab& slab = (*this)[slab_id_of(slot)];
  if (!slab.slots.release(place_of(slot))) return false;
  --(slab.spilled ? used_in_spill_ : used_on_nodes_);
  publish();
  return slab.slots.used() == 0;
}

void SlabTable::publish() {
  counters_.remote_bytes.set(used_on_nodes_ * kPageBytes);
  counters_.spilled_bytes.set(used_in_spill_ * kPageBytes);
}

void SlabTable::on_granted(const NodeEvent& event) {
  Slab& slab = (*this)[event.ticket];
  slab.granting = false;
  slab.copies.push_back(
      {.node = event.node, .area = event.area, .packing = slab.slots.packing(), .complete = !slab.formed});
  nodes_[event.node].held_bytes += event.area.bytes;
}

void SlabTable::on_emptied(const NodeEvent& event) {
  NodeView& node = nodes_[event.node];
  for (Slab* slab : slabs_) {
    if (std::erase_if(slab->copies, [&](const SlabCopy& copy) { return copy.node == node.id; }) == 0)
      continue;
    node.lost_slabs |= slab->slots.used() > 0;
    slab->loss = node.account();
    note_if_spilled(*slab);
  }
}

}  // namespace farheap
