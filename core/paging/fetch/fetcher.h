// Brings pages in: reads far ones, fills empty ones with zeros, and installs both. Many batches are in
// flight at once, and none waits for another. For the pager's thread.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/paging/paging_state.h"

namespace farheap {

class Fetcher {
 public:
  static constexpr std::size_t kBatchPages = 64;
  static constexpr std::size_t kMaxBulkBatches = 16;
  static constexpr std::size_t kMaxDemandReads = 256;
  static constexpr std::size_t kFrameBytes = (kMaxBulkBatches * kBatchPages + kMaxDemandReads) * kPageBytes;

  explicit Fetcher(PagingState& state);

  void set_bulk_batches(std::size_t count) { bulk_limit_ = count; }

  bool can_demand() const { return !idle_demand_.empty(); }
  // Starts an Urgent read of one far page.
  void demand(Page page, Arrival arrival);

  bool can_bring() const { return kMaxBulkBatches - idle_bulk_.size() < bulk_limit_; }
  // Starts on at most kBatchPages pages, in rising order, that are all empty if `arrival` is kFresh and
  // otherwise all far.
  void bring(std::span<const Page> pages, Arrival arrival);

  // A thread now waits for this arriving page.
  void hurry(const PageEntry& entry);
  bool is_reading(const PageEntry& arriving) const { return batches_[arriving.stamp].reading; }

  void on_read(Transfer& transfer);
  // Makes resident the pages whose installation has ended. True if there were any.
  bool reap();

  std::uint64_t arriving_pages() const { return arriving_pages_; }
  bool touches(PageRange range) const;
  // The frames that have ever been used.
  std::uint64_t buffer_pages() const { return buffer_pages_; }

 private:
  struct Batch final : Transfer, Job {
    void work() override;

    Memory* memory = nullptr;
    std::byte* frames = nullptr;
    std::uint32_t id = 0;
    bool zeros = false;
    bool reading = false;
    bool hurried = false;
    std::size_t frames_used = 0;
    std::vector<Page> targets;
    std::vector<PageIo> ios;
    std::vector<std::uint32_t> stamps;  // As eviction left them, in case the read fails.
  };

  void start(std::vector<Batch*>& idle, std::span<const Page> pages, Transfer::Kind kind, Arrival arrival);
  void install(Batch& batch);
  void retire(Batch& batch);

  PagingState& state_;
  std::array<Batch, kMaxBulkBatches + kMaxDemandReads> batches_;
  // Stacks, so that the same few frames are used again while they are in cache.
  std::vector<Batch*> idle_bulk_;
  std::vector<Batch*> idle_demand_;
  std::vector<Batch*> installing_;
  std::size_t bulk_limit_ = kMaxBulkBatches;
  std::uint64_t arriving_pages_ = 0;
  std::uint64_t buffer_pages_ = 0;
};

}  // namespace farheap
