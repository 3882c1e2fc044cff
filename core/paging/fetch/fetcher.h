// Brings pages in: reads far ones, fills empty ones with zeros, and installs both. Many batches are in
// flight at once, and none waits for another. For the pager's thread.
#pragma once

#include <span>
#include <vector>

#include "core/paging/paging_state.h"

namespace farheap {

class Fetcher final : TransferOwner {
 public:
  static constexpr std::size_t kMaxBulkBatches = TransferPool::kBulkBatches / 2;

  explicit Fetcher(PagingState& state);
  Fetcher(const Fetcher&) = delete;
  virtual ~Fetcher() { CHECK(is_idle()); }

  void set_bulk_batches(std::size_t count) { bulk_limit_ = count; }

  bool can_demand() const { return state_.transfers.has_batch(Transfer::Kind::kDemand); }
  // Starts an Urgent read of one far page.
  void demand(Page page, Arrival arrival);

  bool can_bring() const {
    return bulk_count_ < bulk_limit_ && state_.transfers.has_batch(Transfer::Kind::kPrefetch);
  }
  // Starts on at most FetchBatch::kMaxPages pages, in rising order, that are all empty if `arrival` is kFresh
  // and otherwise all far.
  void bring(std::span<const Page> pages, Arrival arrival);

  // A thread now waits for this arriving page.
  void promote(const PageEntry& entry);
  // Puts the arriving pages of `range` back as they were, without waiting for their reads.
  void cancel(PageRange range);
  // Makes resident what has been read, as far as the mappings allow. True if it made any so.
  bool install();

  bool is_idle() const { return batches_.empty(); }

 private:
  // Adjacent pages of a batch that are ready to be installed.
  struct Run {
    PageRange pages() const { return {batch->targets[first].page, batch->targets[first].page + size}; }
    const std::byte* frames() const { return batch->zeros ? nullptr : batch->ios[first].frame; }

    FetchBatch* batch = nullptr;
    std::size_t first = 0;
    std::size_t size = 0;
    std::size_t installed = 0;
  };

  void start(std::span<const Page> pages, Transfer::Kind kind, Arrival arrival);
  void note_return(std::uint64_t distance_pages);
  void on_finished(Transfer& transfer) override;
  void add_runs_of(FetchBatch& batch, std::size_t longest);
  void finish(Run run);
  void admit(Page page);
  void turn_back(const FetchBatch::Target& target);
  void retire(FetchBatch& batch);

  PagingState& state_;
  std::vector<FetchBatch*> batches_;  // Those that this process has from the pool.
  std::vector<Run> runs_;             // It grows only to a new high-water mark.
  std::size_t bulk_count_ = 0;
  std::size_t bulk_limit_ = kMaxBulkBatches;
};

}  // namespace farheap
