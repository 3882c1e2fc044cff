// Keeps the tier within what it is offered, by sending its coldest records on in bundles, as they are. When
// bundles have grown sparse it reads some back, so that their records leave again in full ones. Only the
// store's thread calls it.
#pragma once

#include <array>
#include <memory>

#include "core/store/tier/record_table.h"

namespace farheap {

class Bundler final : TransferOwner {
 public:
  static constexpr std::size_t kBatches = 4;

  Bundler(PageStore& below, RecordTable& table, const TierAccount& account, const FingerprintKey& key)
      : below_(below), table_(table), account_(account), key_(key) {}
  virtual ~Bundler() = default;

  // Starts at most one transfer.
  void step(Instant now);
  // When `step` next has work.
  Instant due() const;
  bool owns(const Transfer& transfer) const { return transfer.owner == this; }
  void on_finished(Transfer& transfer) override;

  bool is_overfull() const {
    return table_.cell_bytes() > std::min(account_.offered_bytes, account_.ceiling_bytes);
  }
  bool is_making_room() const { return table_.leaving_bytes() > 0; }
  // So much that taking in more would send nothing on.
  bool has_spare_room() const {
    return table_.cell_bytes() + 2 * headroom_bytes() < account_.offered_bytes && !is_overfull();
  }

 private:
  static constexpr std::size_t kBatchBundles = 32;

  struct Batch : Transfer {
    bool is_busy = false;
    std::array<PageIo, kBatchBundles> ios;
    std::array<BundleId, kBatchBundles> bundles;  // That a read is of.
    alignas(kPageBytes) std::array<std::byte, kBatchBundles * kPageBytes> frames;
  };

  std::uint64_t headroom_bytes() const { return std::min(account_.offered_bytes / 16, 2 * kMiB); }
  bool must_shed() const;
  bool must_compact() const;
  Batch* idle_batch();
  void shed(Batch& batch);
  std::size_t pack(Batch& batch, std::size_t most_bundles);
  void compact(Batch& batch);
  void submit(Batch& batch, Transfer::Kind kind, std::size_t count);

  PageStore& below_;
  RecordTable& table_;
  const TierAccount& account_;
  const FingerprintKey& key_;
  std::array<std::unique_ptr<Batch>, kBatches> batches_;  // Each is made when first needed.
  std::size_t busy_batches_ = 0;
  std::uint32_t hand_ = 0;
  Instant now_;
  Instant rest_until_{};
  Instant next_compaction_{};
};

}  // namespace farheap
