// Makes new copies of slabs, and then lets the old ones go. First come slabs whose node is lost, out or
// draining: they go to another node, or from a draining one to the disk. Then come slabs that are being
// repacked, whose new copy is on the same node. One slab and one small piece move at a time, in the bulk
// lane, so faults come first. Only the store's thread calls it.
#pragma once

#include <vector>

#include "core/store/slots/compaction_policy.h"

namespace farheap {

class Replicator final : public PieceOwner {
 public:
  // How long a node may be out before its copies are made anew.
  static constexpr Duration kGrace = std::chrono::milliseconds{500};

  Replicator(const StoreOptions& options, NodeSet& nodes, SlabTable& slabs)
      : options_(options), nodes_(nodes), slabs_(slabs), compaction_(options, nodes, slabs) {}

  // Returns when to call again if nothing else happens.
  Instant review(Instant now);

  // True when a piece has finished. `advance` then queues the next, or returns false to ask for a review.
  bool can_advance() const { return can_advance_; }
  bool advance();

  // As of the last review.
  std::uint64_t degraded_bytes() const { return degraded_bytes_; }
  bool lacks_nodes() const { return lacks_nodes_; }

  void on_finished(const Piece& piece, PieceResult outcome) override;

 private:
  static constexpr std::size_t kChunkPages = SlotMap::kGroupSlots;

  // Only the pager could check a page, so each chunk is read back from both nodes and compared.
  enum class Phase : std::uint8_t { kRead, kWrite, kReadTarget, kReadSource };

  struct Move {
    std::uint32_t slab = 0;  // Zero for no move.
    NodeId source{};
    NodeId target{};
    bool repacks = false;  // Then both are the same node.
    std::uint32_t group = 0;
    Phase phase = Phase::kRead;
    std::uint64_t chunk = 0;   // The group's slots that were in use when its turn came. Zero between groups.
    std::uint32_t cursor = 0;  // How many of `pages_` the phase has moved.
    bool started = false;
    unsigned mismatches = 0;
    bool failed = false;
  };

  unsigned wanted_copies(const Slab& slab) const { return slab.spilled ? 1 : options_.redundancy; }
  bool is_good(const SlabCopy& copy, Instant now) const;
  unsigned good_copies(const Slab& slab, Instant now) const;
  const SlabCopy* source_for(const Slab& slab) const;
  void drop_surplus(Slab& slab, Instant now);
  Instant survey(Instant now);
  void begin_rebuild(Instant now);
  Instant begin_repacking(Instant now);
  void start_move(Slab& slab, const Move& move);
  NodeChoice choose_target(Slab& slab, Instant now);
  void review_move(Instant now);
  bool next_chunk(const Slab& slab);
  void lay_out_pages(const SlabCopy& copy);
  void end_phase(const Slab& slab);
  bool chunk_matches(const Slab& slab) const;

  const StoreOptions& options_;
  NodeSet& nodes_;
  SlabTable& slabs_;
  CompactionPolicy compaction_;

  Move move_;
  bool piece_in_flight_ = false;
  bool can_advance_ = false;
  std::vector<std::byte> buffer_;  // Two chunks, while a slab moves.
  std::vector<PageIo> pages_;      // What the phase moves: adjacent pages of one copy.
  Instant rest_until_;
  std::uint64_t degraded_bytes_ = 0;
  bool lacks_nodes_ = false;
  bool warned_ = false;
};

}  // namespace farheap
