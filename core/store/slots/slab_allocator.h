// Keeps free slots ahead of need: has new slabs granted, returns empty ones, and decides when
// there is no room. Only the store's thread calls it.
//
// With L slots in use, a new slab has L/8 and the reserve is L/16, and holes are refilled once they make
// up a quarter of what is held. So a job that keeps writing holds less than 2 L.
#pragma once

#include "core/store/nodes/node_set.h"
#include "core/store/slots/slab_table.h"

namespace farheap {

class SlabAllocator {
 public:
  SlabAllocator(const StoreOptions& options, NodeSet& nodes, SlabTable& slabs)
      : options_(options), nodes_(nodes), slabs_(slabs) {}

  // Each returns true if it is time for a review.
  bool on_allocated(std::size_t slots);
  bool on_short(std::size_t wanted, Instant now);
  // Writes that have done nothing but fail for the whole timeout count as a lack of room.
  void on_written(bool failed, Instant now);

  // Returns when to call again if nothing else happens.
  Instant review(Instant now);

  Room room() const { return starved_ || writes_overdue_ ? Room::kNone : Room::kComing; }
  bool is_scarce() const { return scarce_; }
  // How much a node that is down would be of use.
  NodeSet::Need need() const;

  void set_process_count(std::size_t count) { process_count_ = std::max<std::size_t>(count, 1); }

 private:
  // In slots, over the slabs of one kind that take writes.
  struct Stock {
    std::uint64_t held = 0;
    std::uint64_t free = 0;
    std::uint64_t in_groups = 0;
  };
  enum class Search : std::uint8_t { kUnderWay, kDone, kFailed };

  std::uint32_t next_slab_pages() const;
  std::uint64_t reserve_slots() const;
  Stock stock(bool spilled) const;
  bool is_low(const Stock& stock) const;
  void return_empty_slabs();
  Search search(Instant now);
  bool widen(bool spill, Instant now);
  std::uint32_t largest_new_slab(bool spill) const;
  bool grow(bool spill);
  Search add_copy(Instant now);
  std::uint32_t pages_under_max() const;
  Instant judge_shortage(Search search, Instant now);
  void report_lack(Instant now);
  Instant warn(Instant now);

  const StoreOptions& options_;
  NodeSet& nodes_;
  SlabTable& slabs_;

  Slab* forming_ = nullptr;
  std::uint32_t widening_ = 0;  // A slab's id, or zero.
  Instant widening_since_;
  std::size_t process_count_ = 1;
  std::uint64_t allocated_ = 0;  // Ever.
  std::uint64_t next_review_at_allocated_ = 0;
  std::size_t short_of_ = 0;  // The size of the request that could not be met, since `short_since_`.
  Instant short_since_ = kNever;
  std::string cause_;  // Of the first lack of room, the only one that is reported.
  Instant warn_at_ = kNever;
  Instant failing_since_ = kNever;  // No write has succeeded since.
  Instant failed_at_;
  bool writes_overdue_ = false;
  bool started_ = false;
  bool searching_ = false;
  bool scarce_ = false;
  bool starved_ = false;
};

}  // namespace farheap
