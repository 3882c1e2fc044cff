// What the pagers of a job share on their way to its store: the batches in which pages arrive, and a bound on
// the writes under way. All of it is made at the start. For the pager's thread.
#pragma once

#include <array>
#include <bitset>
#include <span>
#include <vector>

#include "core/paging/table/page.h"
#include "core/paging/table/page_entry.h"
#include "core/store/page_store.h"

namespace farheap {

// Pages that are read together, or filled with zeros together.
struct FetchBatch : Transfer {
  static constexpr std::size_t kMaxPages = 64;

  struct Target {
    Page page = 0;
    Tick departed_at{};  // In case the page does not arrive after all.
  };

  BatchId id{};
  std::byte* frames = nullptr;
  std::span<Target> targets;  // In rising order.
  std::span<PageIo> ios;
  std::size_t size = 0;
  std::bitset<kMaxPages> awaited;  // Neither installed nor given up yet.
  // Their mapping changed on the way. The batch then holds a reference to the slot that is being read.
  std::bitset<kMaxPages> cancelled;
  bool zeros = false;
  bool reading = false;
  bool promoted = false;
};

class TransferPool {
 public:
  static constexpr std::size_t kBulkBatches = 32;
  static constexpr std::size_t kDemandBatches = 256;
  static constexpr std::size_t kFrames = kBulkBatches * FetchBatch::kMaxPages + kDemandBatches;
  // A compressed tier makes two transfers of a batch, and has a few of its own.
  static constexpr std::size_t kMaxWrites = kMaxTransfers - 3 * kBulkBatches - kDemandBatches;

  // `frames` is kFrames pages, aligned.
  TransferPool(PageStore& store, std::span<std::byte> frames);

  PageStore& store() const { return store_; }
  // Polls the store, and hands each finished transfer to its owner. True if there was any.
  bool deliver(Instant now);

  bool has_batch(Transfer::Kind kind) const {
    return !(kind == Transfer::Kind::kDemand ? demand_ : bulk_).empty();
  }
  FetchBatch& take_batch(Transfer::Kind kind);
  void give_back(FetchBatch& batch);
  FetchBatch& operator[](BatchId id) { return batches_[static_cast<std::size_t>(id)]; }

  bool can_write() const { return writes_ < kMaxWrites; }
  void submit(Transfer& transfer);
  bool is_reading() const { return bulk_.size() + demand_.size() < batches_.size(); }
  bool is_idle() const { return writes_ == 0 && !is_reading(); }

 private:
  PageStore& store_;
  std::array<FetchBatch, kBulkBatches + kDemandBatches> batches_;
  std::array<FetchBatch::Target, kFrames> targets_;
  std::array<PageIo, kFrames> ios_;
  // Stacks, so that the same few frames are used again while they are in cache.
  std::vector<FetchBatch*> bulk_;
  std::vector<FetchBatch*> demand_;
  std::size_t writes_ = 0;
};

}  // namespace farheap
