// The slabs that a store holds: where the copies of each are, and which slots are in use.
// Only the store's thread calls it.
//
// Every complete copy of a slab has every page that was written to it. A slab therefore takes writes
// only while all its copies can: that is also what keeps a slot from being reused while a write that was
// cut off could still land on it.
//
// A slab is repacked by giving its slots a new packing. The replicator then replaces each copy with one of
// that shape, and until it has, the slab takes no writes.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/stats/counters.h"
#include "core/store/nodes/node_set.h"
#include "core/store/page_store.h"
#include "core/store/slots/slot_map.h"

namespace farheap {

inline constexpr unsigned kPlaceBits = 16;
inline constexpr std::uint32_t kMaxSlabPages = 1U << kPlaceBits;
inline constexpr std::uint32_t kMaxSlabs = (kCompressedBit >> kPlaceBits) - 1;

constexpr std::uint32_t slab_id_of(Slot slot) { return static_cast<std::uint32_t>(slot) >> kPlaceBits; }
constexpr std::uint32_t place_of(Slot slot) { return static_cast<std::uint32_t>(slot) % kMaxSlabPages; }

struct SlabCopy {
  NodeId node{};
  RemoteArea area;
  SharedPacking packing;
  bool complete = false;

  // Where in the area the slot at this place of the slab is.
  std::uint32_t page_of(std::uint32_t place) const {
    return packing != nullptr ? packing->rank_of(place) : place;
  }
};

struct Slab {
  std::uint32_t id = 0;
  SlotMap slots;
  bool spilled = false;   // Its one copy is in the spill directory.
  bool formed = false;    // It has all the copies that it starts with.
  bool granting = false;  // A grant for it is unanswered, so it may not be removed.
  bool moving = false;    // A copy of it is being made. Likewise.
  std::vector<SlabCopy> copies;
  std::string loss;  // What became of its last copy, if it has none.

  std::vector<NodeId> holders() const;
  // What its largest copy has room for, or will have.
  std::uint32_t held_pages() const;
  // A copy that is yet to be replaced by one with the slots' packing, or null.
  const SlabCopy* outdated_copy() const;
  // Goes back to the packing that the copies have, unless some have been replaced already.
  void call_off_repacking();
};

class SlabTable {
 public:
  SlabTable(NodeSet& nodes, RemoteCounters& counters) : nodes_(nodes), counters_(counters) {}

  // Null when there are kMaxSlabs.
  Slab* add(std::uint32_t pages, bool spilled);
  void remove(Slab& slab);
  void drop_copy(Slab& slab, const SlabCopy& copy);

  Slab& operator[](std::uint32_t id) const {
    CHECK(id - 1 < by_id_.size() && by_id_[id - 1] != nullptr);
    return *by_id_[id - 1];
  }
  Slab* find(std::uint32_t id) const { return id - 1 < by_id_.size() ? by_id_[id - 1].get() : nullptr; }
  // Oldest first. Adding or removing a slab invalidates it.
  const std::vector<Slab*>& all() const { return slabs_; }

  bool takes_writes(const Slab& slab) const;

  // The spill directory gets pages only while the nodes are known to have no room.
  void set_spilling(bool spilling) { spilling_ = spilling; }
  bool spilling() const { return spilling_; }

  bool has_free(std::size_t slots) const;
  std::size_t allocate(std::span<Slot> slots);
  void retain(Slot slot) { (*this)[slab_id_of(slot)].slots.retain(place_of(slot)); }
  // True if that emptied the slab.
  bool release(Slot slot);
  std::uint64_t used_slots() const { return used_on_nodes_ + used_in_spill_; }
  // The next allocation looks for the best slab again.
  void reconsider() { current_ = nullptr; }

  void on_granted(const NodeEvent& event);
  void on_emptied(const NodeEvent& event);

 private:
  bool is_open(const Slab& slab) const { return (spilling_ || !slab.spilled) && takes_writes(slab); }
  Slab* best_slab() const;
  void note_if_spilled(Slab& slab);
  void publish();

  NodeSet& nodes_;
  RemoteCounters& counters_;
  std::vector<std::unique_ptr<Slab>> by_id_;  // Ids start at 1, so that no slot is Slot::kNone.
  std::vector<Slab*> slabs_;
  Slab* current_ = nullptr;
  bool filling_holes_ = false;
  bool spilling_ = false;
  std::uint64_t used_on_nodes_ = 0;
  std::uint64_t used_in_spill_ = 0;
};

}  // namespace farheap
