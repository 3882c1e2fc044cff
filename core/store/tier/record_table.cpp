#include "core/store/tier/record_table.h"

#include <cstring>

namespace farheap {
namespace {

constexpr std::uint64_t kUsesPerTick = 16;

template <typename Id, typename Entry>
Id take_id(std::deque<Entry>& entries, std::vector<Id>& free) {
  if (free.empty()) {
    CHECK(entries.size() < kCompressedBit);
    entries.emplace_back();
    return static_cast<Id>(entries.size() - 1);
  }
  const Id id = free.back();
  free.pop_back();
  return id;
}

// A table that has emptied gives its memory back.
template <typename Id, typename Entry>
void free_id(std::deque<Entry>& entries, std::vector<Id>& free, Id id) {
  entries[static_cast<std::size_t>(id)] = {};
  free.push_back(id);
  if (free.size() + 1 < entries.size()) return;
  entries.resize(1);
  free = std::vector<Id>{};
}

// Calls `visit(id, offset)` for each record that was put in a bundle.
template <typename Visit>
void for_each_in(const std::byte* page, Visit visit) {
  RecordHeader header;
  for (std::size_t offset = sizeof header; offset < kPageBytes; offset += header.length + sizeof header) {
    std::memcpy(&header, page + offset - sizeof header, sizeof header);
    if (header.length == 0) return;
    visit(header.id, static_cast<std::uint16_t>(offset));
  }
}

}  // namespace

RecordTable::RecordTable(PageStore& below, TierHost& host, TierAccount& account)
    : below_(below), account_(account), cells_(host) {}

void RecordTable::link_after(RecordId older, RecordId id) {
  at(id).older = older;
  at(id).newer = std::exchange(at(older).newer, id);
  at(at(id).newer).older = id;
}

void RecordTable::unlink(RecordId id) {
  at(at(id).older).newer = at(id).newer;
  at(at(id).newer).older = at(id).older;
}

void RecordTable::fill_cell(RecordId id, std::span<const std::byte> record) {
  at(id).cell = cells_.add(id, record);
  ++records_in_tier_;
  link_after(RecordId::kNone, id);
  publish();
}

void RecordTable::free_cell(RecordId id) {
  const std::uint32_t cell = std::exchange(at(id).cell, Record::kNoCell);
  if (const std::optional<RecordId> moved = cells_.remove(at(id).length, cell)) at(*moved).cell = cell;
  --records_in_tier_;
}

RecordId RecordTable::add(std::span<const std::byte> record) {
  const RecordId id = take_id(records_, free_records_);
  at(id).length = static_cast<std::uint16_t>(record.size());
  at(id).references = 1;
  ++account_.references;
  fill_cell(id, record);
  note_use(id);
  return id;
}

void RecordTable::retain(RecordId id) {
  CHECK(is_referenced(id) && ++at(id).references <= kMaxSlotReferences);
  ++account_.references;
}

void RecordTable::release(RecordId id) {
  CHECK(is_referenced(id));
  --at(id).references;
  --account_.references;
  free_if_unused(id);
}

void RecordTable::free_if_unused(RecordId id) {
  if (at(id).references > 0 || at(id).is_leaving) return;
  if (at(id).is_in_tier()) drop_cell(id);
  if (at(id).bundle != BundleId::kNone) leave_bundle(id);
  free_id(records_, free_records_, id);
  publish();
}

void RecordTable::note_use(RecordId id) {
  at(id).used_at = static_cast<std::uint32_t>(++uses_ / kUsesPerTick);
  if (!at(id).is_in_tier() || at(id).is_leaving) return;
  unlink(id);
  link_after(records_.front().older, id);
}

bool RecordTable::is_warmer_than_coldest(RecordId id) const {
  return static_cast<std::int32_t>((*this)[id].used_at - (*this)[coldest()].used_at) > 0;
}

void RecordTable::drop_cell(RecordId id) {
  unlink(id);
  free_cell(id);
  publish();
}

void RecordTable::begin_leaving(RecordId id) {
  CHECK(at(id).bundle == BundleId::kNone && !std::exchange(at(id).is_leaving, true));
  unlink(id);
  leaving_bytes_ += Cells::cell_bytes(at(id).length);
}

void RecordTable::end_leaving(const std::byte* page, Slot slot, Fingerprint fingerprint) {
  const BundleId bundle = slot != Slot::kNone ? take_id(bundles_, free_bundles_) : BundleId::kNone;
  if (slot != Slot::kNone) {
    at(bundle) = {.fingerprint = fingerprint, .slot = slot, .readers = 1};
    slots_.add(slot);
  }
  for_each_in(page, [&](RecordId id, std::uint16_t offset) {
    Record& record = at(id);
    CHECK(std::exchange(record.is_leaving, false));
    leaving_bytes_ -= Cells::cell_bytes(record.length);
    if (slot == Slot::kNone) {
      link_after(RecordId::kNone, id);
    } else {
      record.bundle = bundle;
      record.offset = offset;
      live_bundles_ += at(bundle).live_bytes == 0 ? 1 : 0;
      at(bundle).live_bytes += sizeof(RecordHeader) + record.length;
      bundled_bytes_ += sizeof(RecordHeader) + record.length;
      free_cell(id);
    }
    free_if_unused(id);
  });
  if (slot != Slot::kNone) end_reading(bundle);
}

void RecordTable::leave_bundle(RecordId id) {
  const BundleId bundle = std::exchange(at(id).bundle, BundleId::kNone);
  at(bundle).live_bytes -= sizeof(RecordHeader) + at(id).length;
  bundled_bytes_ -= sizeof(RecordHeader) + at(id).length;
  live_bundles_ -= at(bundle).live_bytes == 0 ? 1 : 0;
  free_if_unused(bundle);
}

void RecordTable::end_reading(BundleId id) {
  CHECK(at(id).readers-- > 0);
  free_if_unused(id);
  publish();
}

void RecordTable::free_if_unused(BundleId id) {
  if (at(id).live_bytes > 0 || at(id).readers > 0) return;
  slots_.remove(at(id).slot);
  below_.release(at(id).slot);
  free_id(bundles_, free_bundles_, id);
}

void RecordTable::admit(RecordId id, BundleId bundle, const std::byte* page) {
  if (static_cast<std::size_t>(id) < records_.size() && at(id).bundle == bundle && !at(id).is_in_tier())
    fill_cell(id, {page + at(id).offset, at(id).length});
}

// The id of a record that is gone may be another's by now, but none joins a bundle once that is written.
void RecordTable::admit_all(BundleId id, const std::byte* page) {
  for_each_in(page, [&](RecordId record, std::uint16_t /*offset*/) { admit(record, id, page); });
}

void RecordTable::dissolve(BundleId id, const std::byte* page) {
  CHECK(at(id).readers > 0);
  admit_all(id, page);
  for_each_in(page, [&](RecordId record, std::uint16_t /*offset*/) {
    if (static_cast<std::size_t>(record) < records_.size() && at(record).bundle == id) leave_bundle(record);
  });
}

void RecordTable::recount() {
  slots_.refresh();
  publish();
}

void RecordTable::publish() {
  account_.used_bytes = cells_.bytes();
  account_.table_bytes =
      (records_in_tier_ + records_beyond()) * sizeof(Record) + live_bundles_ * sizeof(Bundle);
  account_.node_bytes = slots_.on_nodes() * kPageBytes;
  account_.disk_bytes = slots_.on_disk() * kPageBytes;
}

}  // namespace farheap
