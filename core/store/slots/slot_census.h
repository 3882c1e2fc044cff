// How many of one holder's references to slots are to nodes, to the disk, and to compressed pages. They are
// counted by slab, since a slab moves to disk whole and unannounced. For the thread that drives the store.
#pragma once

#include <cstdint>
#include <vector>

#include "core/store/page_store.h"
#include "core/store/slots/slab_table.h"

namespace farheap {

class SlotCensus {
 public:
  explicit SlotCensus(const PageStore& store) : store_(store) {}

  // The slot is held during either call. Each also notices if the slot's slab has moved.
  void add(Slot slot) { count(slot, 1); }
  void remove(Slot slot) { count(slot, -1); }
  // Notices every slab that has moved.
  void refresh() {
    for (const Holding& holding : by_slab_) {
      if (holding.references > 0) count(holding.sample, 0);
    }
  }

  std::uint64_t on_nodes() const { return total_ - on_disk_; }
  std::uint64_t on_disk() const { return on_disk_; }
  std::uint64_t compressed() const { return compressed_; }

 private:
  struct Holding {
    std::int64_t references = 0;
    Slot sample = Slot::kNone;  // Perhaps released since: the other references keep its slab alive.
    bool on_disk = false;
  };

  void count(Slot slot, std::int64_t change) {
    if (is_compressed(slot)) return void(compressed_ += change);
    if (slab_id_of(slot) >= by_slab_.size()) by_slab_.resize(slab_id_of(slot) + 1);
    Holding& holding = by_slab_[slab_id_of(slot)];
    if (holding.on_disk) on_disk_ -= holding.references;
    holding = {holding.references + change, slot, store_.is_on_disk(slot)};
    if (holding.on_disk) on_disk_ += holding.references;
    total_ += change;
  }

  const PageStore& store_;
  std::vector<Holding> by_slab_;
  std::int64_t total_ = 0;
  std::int64_t on_disk_ = 0;
  std::int64_t compressed_ = 0;
};

}  // namespace farheap
