// Carries out transfers: cuts each into pieces, chooses the copy to read, checks what comes back, and
// turns to another copy when one is bad or out of reach. Only the store's thread calls it.
#pragma once

#include <array>
#include <bitset>
#include <vector>

#include "core/store/slots/slab_table.h"
#include "core/store/transfer/read_repair.h"

namespace farheap {

class TransferScheduler final : public PieceOwner {
 public:
  TransferScheduler(const StoreOptions& options, NodeSet& nodes, SlabTable& slabs, RemoteCounters& counters);

  void submit(Transfer& transfer);
  void promote(const Transfer& transfer);

  // Each queues pieces on the links, as far as they have room. The second stops after about `pages`.
  void start_demands(Instant now);
  void start_bulk(std::size_t pages, Instant now);

  std::size_t take_finished(std::span<Transfer*> finished);
  bool has_finished() const { return !finished_.empty(); }
  bool has_demands_to_start() const { return !demands_.empty() && !demands_blocked_; }
  bool has_bulk_to_start() const { return !(prefetches_.empty() && writes_.empty()) && !bulk_blocked_; }

  // A link may have room again, whoever the pieces that filled it belonged to.
  void on_room() { demands_blocked_ = bulk_blocked_ = false; }
  // Gives the demand reads that found no copy in reach another go.
  void retry_parked();
  Instant parked_deadline() const;

  void on_finished(const Piece& piece, PieceResult outcome) override;
  // Must follow each reaping of a link: the reads that it brought are checked together.
  void check_arrivals();

 private:
  static constexpr std::size_t kMaxCopies = kMaxRedundancy + 1;
  // A page can be harmed on its way, so one bad read does not condemn a copy.
  static constexpr std::size_t kReadsPerCopy = 3;

  // A transfer goes in rounds: all that is left of it is queued, and the round ends with its last piece.
  // Only a demand read gets more than one.
  struct Task {
    Transfer* transfer = nullptr;
    Task* next = nullptr;
    Instant began = kNever;
    std::uint16_t cursor = 0;
    std::uint16_t pieces = 0;
    bool queued = false;
    bool failed = false;
    bool promoted = false;
    // The first page that came back wrong, and the node of each wrong read.
    std::uint8_t strike_count = 0;
    std::uint16_t struck_page = 0;
    std::array<NodeId, kMaxCopies * kReadsPerCopy> strikes{};
    std::bitset<kMaxTransferPages> verified;

    std::size_t strikes_against(NodeId node) const;
  };

  class Queue {
   public:
    bool empty() const { return first_ == nullptr; }
    Task* first() const { return first_; }
    void push_back(Task& task);
    void push_front(Task& task);
    void remove(Task& task);

   private:
    Task* first_ = nullptr;
    Task* last_ = nullptr;
  };

  struct ArrivedPiece {
    Piece piece;
    std::bitset<kMaxPiecePages> is_sound;
  };

  enum class Step : std::uint8_t { kQueued, kBlocked, kImpossible };

  struct Source {
    const SlabCopy* copy = nullptr;
    bool has_alternative = false;
  };

  std::uint32_t cookie_of(const Task& task) const { return &task - tasks_.data(); }
  bool start(Queue& queue, Task& task, std::size_t& budget, Instant now);
  static std::span<const PageIo> next_run(const Task& task, std::size_t most);
  Step start_read(Task& task, std::span<const PageIo>& run, Instant now);
  Step start_write(Task& task, std::span<const PageIo>& run);
  Piece piece_for(Task& task, const SlabCopy& copy, std::span<const PageIo> run);
  Source choose_source(const Task& task, const Slab& slab, Instant now);
  std::string describe_loss(const Task& task, Instant now) const;
  void judge(const ArrivedPiece& arrived);
  void end_piece(Task& task);
  void mend_struck_page(Task& task, NodeId good_node);
  void end_round(Task& task);

  const StoreOptions& options_;
  NodeSet& nodes_;
  SlabTable& slabs_;
  RemoteCounters& counters_;
  ReadRepair repair_;

  std::vector<Task> tasks_;  // Grows within its reserved capacity, so tasks never move.
  std::vector<ArrivedPiece> arrivals_;
  Queue spare_;
  Queue demands_;
  Queue parked_;
  Queue prefetches_;
  Queue writes_;
  Queue finished_;
  bool demands_blocked_ = false;
  bool bulk_blocked_ = false;
  bool writes_first_ = false;
};

}  // namespace farheap
