#include "core/paging/transfer_pool.h"

namespace farheap {

TransferPool::TransferPool(PageStore& store, std::span<std::byte> frames) : store_(store) {
  CHECK(frames.size() >= kFrames * kPageBytes);
  std::size_t first = 0;
  for (std::uint32_t index = 0; index < batches_.size(); ++index) {
    FetchBatch& batch = batches_[index];
    const std::size_t pages = index < kBulkBatches ? FetchBatch::kMaxPages : 1;
    batch.kind = index < kBulkBatches ? Transfer::Kind::kPrefetch : Transfer::Kind::kDemand;
    batch.id = BatchId{index};
    batch.frames = &frames[first * kPageBytes];
    batch.targets = std::span{targets_}.subspan(first, pages);
    batch.ios = std::span{ios_}.subspan(first, pages);
    give_back(batch);
    first += pages;
  }
}

bool TransferPool::deliver(Instant now) {
  std::array<Transfer*, 64> finished;
  const std::size_t count = store_.poll(now, finished);
  for (Transfer* transfer : std::span{finished}.first(count)) {
    if (transfer->kind == Transfer::Kind::kWrite) --writes_;
    transfer->owner->on_finished(*transfer);
  }
  return count > 0;
}

FetchBatch& TransferPool::take_batch(Transfer::Kind kind) {
  CHECK(has_batch(kind));
  std::vector<FetchBatch*>& idle = kind == Transfer::Kind::kDemand ? demand_ : bulk_;
  FetchBatch& batch = *idle.back();
  idle.pop_back();
  return batch;
}

void TransferPool::give_back(FetchBatch& batch) {
  (batch.kind == Transfer::Kind::kDemand ? demand_ : bulk_).push_back(&batch);
}

void TransferPool::submit(Transfer& transfer) {
  if (transfer.kind == Transfer::Kind::kWrite) CHECK(++writes_ <= kMaxWrites);
  transfer.failed = false;
  transfer.tier_hits = 0;
  store_.submit(transfer);
}

}  // namespace farheap
