// Where each compressed page is. Only the store's thread calls it.
//
// A record is one compressed page, and never changes. It is in a cell of the tier, or in a bundle, or both. A
// bundle is one page of records in a slot of the store below, which copies, checks, seals, repairs and moves
// it like any other page. No record spans two, so reading one is one read.
#pragma once

#include <deque>

#include "core/store/slots/slot_census.h"
#include "core/store/tier/cells.h"
#include "core/store/tier/tier_account.h"

namespace farheap {

enum class BundleId : std::uint32_t { kNone = 0 };

// In a bundle each record follows one of these. A length of zero, or the bundle's end, follows the last.
struct [[gnu::packed]] RecordHeader {
  RecordId id = RecordId::kNone;
  std::uint16_t length = 0;
};

struct Record {
  static constexpr std::uint32_t kNoCell = UINT32_MAX;

  bool is_in_tier() const { return cell != kNoCell; }

  // Those in the tier that are not leaving make a ring, by when they were last used.
  RecordId older = RecordId::kNone;
  RecordId newer = RecordId::kNone;
  std::uint32_t used_at = 0;
  std::uint32_t cell = kNoCell;
  BundleId bundle = BundleId::kNone;
  std::uint16_t offset = 0;  // In that bundle.
  std::uint16_t length = 0;
  std::uint16_t references = 0;
  bool is_leaving = false;  // It is in a bundle that is being written, and is kept until that ends.
};

struct Bundle {
  // Most of it is of records that are gone.
  bool is_sparse() const { return live_bytes > 0 && live_bytes < kPageBytes / 2; }

  Fingerprint fingerprint{};
  Slot slot = Slot::kNone;
  std::uint16_t live_bytes = 0;
  std::uint16_t readers = 0;
};

class RecordTable {
 public:
  RecordTable(PageStore& below, TierHost& host, TierAccount& account);

  const Record& operator[](RecordId id) const { return records_[static_cast<std::size_t>(id)]; }
  const Bundle& operator[](BundleId id) const { return bundles_[static_cast<std::size_t>(id)]; }
  std::span<const std::byte> bytes_of(RecordId id) const {
    return cells_.record_at((*this)[id].length, (*this)[id].cell);
  }

  bool is_referenced(RecordId id) const {
    return static_cast<std::size_t>(id) < records_.size() && (*this)[id].references > 0;
  }

  // In the tier, with one reference.
  RecordId add(std::span<const std::byte> record);
  void retain(RecordId id);
  void release(RecordId id);
  void note_use(RecordId id);

  // The record in the tier that was used longest ago and is not leaving, or kNone.
  RecordId coldest() const { return records_.front().newer; }
  // Whether a record that is only in a bundle was used after that one.
  bool is_warmer_than_coldest(RecordId id) const;
  // Takes a record that has a bundle out of the tier.
  void drop_cell(RecordId id);
  void begin_leaving(RecordId id);
  // Ends the leaving of every record in `page`. With no slot, they stay.
  void end_leaving(const std::byte* page, Slot slot, Fingerprint fingerprint);

  // A bundle keeps its slot and its id while it is being read.
  void begin_reading(BundleId id) { ++at(id).readers; }
  void end_reading(BundleId id);
  // These take a bundle's checked contents. The first brings one of its records into the tier, and the others
  // all of them, as the coldest. After `dissolve` none of them is in the bundle any more.
  void admit(RecordId id, BundleId bundle, const std::byte* page);
  void admit_all(BundleId id, const std::byte* page);
  void dissolve(BundleId id, const std::byte* page);

  // Counts the bundles anew, since some have moved between the nodes and the disk.
  void recount();
  std::uint64_t cell_bytes() const { return cells_.bytes(); }
  std::uint64_t leaving_bytes() const { return leaving_bytes_; }
  std::uint64_t records_in_tier() const { return records_in_tier_; }
  std::uint64_t records_beyond() const {
    return records_.size() - 1 - free_records_.size() - records_in_tier_;
  }
  std::uint32_t bundle_ids() const { return bundles_.size(); }
  // Bundles take over twice what their records need, beyond a small allowance.
  bool is_wasteful() const { return live_bundles_ * kPageBytes > 2 * bundled_bytes_ + kMiB; }

 private:
  Record& at(RecordId id) { return records_[static_cast<std::size_t>(id)]; }
  Bundle& at(BundleId id) { return bundles_[static_cast<std::size_t>(id)]; }
  void link_after(RecordId older, RecordId id);
  void unlink(RecordId id);
  void fill_cell(RecordId id, std::span<const std::byte> record);
  void free_cell(RecordId id);
  void leave_bundle(RecordId id);
  void free_if_unused(RecordId id);
  void free_if_unused(BundleId id);
  void publish();

  PageStore& below_;
  TierAccount& account_;
  Cells cells_;
  SlotCensus slots_{below_};
  std::deque<Record> records_{1};  // The first is the ring's head.
  std::deque<Bundle> bundles_{1};
  std::vector<RecordId> free_records_;
  std::vector<BundleId> free_bundles_;
  std::uint64_t uses_ = 0;
  std::uint64_t records_in_tier_ = 0;
  std::uint64_t leaving_bytes_ = 0;
  std::uint64_t live_bundles_ = 0;
  std::uint64_t bundled_bytes_ = 0;
};

}  // namespace farheap
