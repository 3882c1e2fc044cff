// A store that keeps pages compressed in this host's memory while that pays, and otherwise passes transfers
// on to the store below as they are. One thread at a time calls it.
#pragma once

#include <deque>
#include <vector>

#include "core/stats/counters.h"
#include "core/store/tier/bundler.h"
#include "core/store/tier/tier_policy.h"

namespace farheap {

class TieredStore final : public PageStore, TransferOwner {
 public:
  // `key` is for bundles. Everything outlives the store.
  TieredStore(PageStore& below, When choice, TierHost& host, const FingerprintKey& key,
              RemoteCounters& counters);

  std::size_t allocate(std::span<Slot> slots) override { return below_.allocate(slots); }
  Room room() const override { return below_.room(); }
  bool is_scarce() const override { return below_.is_scarce(); }
  void retain(Slot slot) override {
    is_compressed(slot) ? table_.retain(record_in(slot)) : below_.retain(slot);
  }
  void release(Slot slot) override {
    is_compressed(slot) ? table_.release(record_in(slot)) : below_.release(slot);
  }
  bool is_on_disk(Slot slot) const override { return below_.is_on_disk(slot); }
  void submit(Transfer& transfer) override;
  void promote(Transfer& transfer) override;
  std::size_t poll(Instant now, std::span<Transfer*> finished) override;
  Instant next_deadline() const override;
  Path path() const override { return policy_.apparent(below_.path()); }

  TierAccount& account() { return account_; }

 private:
  struct Task;

  // What a task asks of the store below.
  struct Part : Transfer {
    Task* task = nullptr;
    std::vector<PageIo> ios;
    bool is_pending = false;
  };
  // A record that is wanted from a bundle.
  struct Wanted {
    Slot bundle_slot = Slot::kNone;
    BundleId bundle = BundleId::kNone;
    std::uint16_t offset = 0;
    const PageIo* page = nullptr;
  };
  // The work on one page, which any thread may do.
  struct Unpacking {
    std::span<const std::byte> record;
    const PageIo* page = nullptr;
    Duration time{};
    bool is_sound = false;
  };
  struct Packing {
    std::size_t index = 0;  // In its transfer.
    std::size_t length = 0;
    Duration time{};
    std::array<std::byte, kMaxRecordBytes> record;
  };
  // Its vectors grow only to a new high-water mark.
  struct Task {
    Transfer* transfer = nullptr;
    Part plain;
    Part bundles;                // Each is read into the frame of the first page that is wanted from it.
    std::vector<Wanted> wanted;  // By bundle.
    std::vector<Slot> records;   // For each page of a write so far: kNone if it stays as it is.
  };

  static RecordId record_in(Slot slot) { return RecordId{static_cast<std::uint32_t>(slot) - kCompressedBit}; }

  Task& new_task(Transfer& transfer);
  void start_read(Task& task);
  void unpack_bundles(Task& task);
  void unpack(std::span<Unpacking> pages, Transfer& transfer);
  bool is_compressing() const { return !writes_.empty() && !writes_.front()->records.empty(); }
  bool can_compress() const;
  bool compress_some(Task& task);
  void start_write(Task& task);
  void submit_part(Part& part, const FingerprintKey* key);
  void on_finished(Transfer& transfer) override;
  void finish_if_done(Task& task);
  void do_background_work();

  PageStore& below_;
  TierHost& host_;
  const FingerprintKey& key_;
  RemoteCounters& counters_;
  TierAccount account_;
  TierPolicy policy_;
  RecordTable table_{below_, host_, account_};
  Bundler bundler_{below_, table_, account_, key_};

  std::deque<Task> tasks_;
  std::vector<Task*> idle_;
  std::vector<Task*> prefetches_;  // These two have yet to be started, the oldest first.
  std::vector<Task*> writes_;
  std::vector<Transfer*> finished_;
  std::vector<Unpacking> unpackings_;
  std::vector<Packing> packings_;
  std::array<std::byte, kPageBytes> scratch_;
  std::uint64_t spilled_bytes_ = 0;
  Instant polled_at_;
  bool put_off_background_ = false;
};

}  // namespace farheap
