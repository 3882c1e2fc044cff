// Decides when slabs hold too much for what is in use, and which to pack first. The nodes and the disk are
// judged apart. Only the store's thread calls it.
//
// With L slots in use, packing goes on until the slabs hold at most 15/8 L and two of the smallest slabs, or
// each that is in use is two thirds full. With the allocator's empty ones, both come to less than 2 L and
// four of the smallest slabs, not counting what pads a packing to its least size.
#pragma once

#include "core/store/slots/slab_table.h"

namespace farheap {

class CompactionPolicy {
 public:
  // Slots are often freed in bursts that end with whole slabs empty, and copying meanwhile would be wasted.
  static constexpr Duration kDelay = std::chrono::milliseconds{100};

  struct Choice {
    Slab* slab = nullptr;
    Instant due = kNever;  // Without a slab: when to ask again if nothing else happens.
  };

  CompactionPolicy(const StoreOptions& options, const NodeSet& nodes, const SlabTable& slabs)
      : options_(options), nodes_(nodes), slabs_(slabs) {}

  // A slab that takes writes, and whose nodes may have room for its packed copies.
  Choice choose(Instant now);

 private:
  bool holds_too_much(bool spilled) const;
  Choice sparsest(bool spilled, Instant now) const;

  const StoreOptions& options_;
  const NodeSet& nodes_;
  const SlabTable& slabs_;
  Instant too_much_since_ = kNever;
};

}  // namespace farheap
