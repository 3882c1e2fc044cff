#include "core/store/tier/bundler.h"

#include <algorithm>
#include <cstring>

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kRestWhileRoomComes = milliseconds{1};
constexpr Duration kRestAfterFailure = milliseconds{250};
// A record goes into any of the last few bundles. So they fill well, and those used together stay together.
constexpr std::size_t kOpenBundles = 4;
constexpr std::size_t kMaxRecordsPerStep = 2048;
constexpr std::size_t kMaxBundlesExamined = 4096;

}  // namespace

bool Bundler::must_shed() const {
  const std::uint64_t aim = std::min(account_.offered_bytes - headroom_bytes(), account_.ceiling_bytes);
  return table_.coldest() != RecordId::kNone && table_.cell_bytes() > aim + table_.leaving_bytes();
}

bool Bundler::must_compact() const { return busy_batches_ == 0 && !must_shed() && table_.is_wasteful(); }

Instant Bundler::due() const {
  if (busy_batches_ < kBatches && must_shed()) return rest_until_;
  return must_compact() ? next_compaction_ : kNever;
}

void Bundler::step(Instant now) {
  now_ = now;
  if (now >= due()) must_shed() ? shed(*idle_batch()) : compact(*idle_batch());
}

Bundler::Batch* Bundler::idle_batch() {
  std::unique_ptr<Batch>& batch =
      *std::ranges::find_if(batches_, [](const auto& any) { return any == nullptr || !any->is_busy; });
  if (batch == nullptr) batch = std::make_unique_for_overwrite<Batch>();
  return batch.get();
}

void Bundler::shed(Batch& batch) {
  // Those that have a bundle already need no write.
  for (std::size_t count = 0; table_[table_.coldest()].bundle != BundleId::kNone; ++count) {
    table_.drop_cell(table_.coldest());
    if (!must_shed() || count == kMaxRecordsPerStep) return;
  }
  std::array<Slot, kBatchBundles> slots;
  const std::size_t granted = below_.allocate(slots);
  if (granted == 0)
    rest_until_ = now_ + (below_.room() == Room::kComing ? kRestWhileRoomComes : kRestAfterFailure);
  const std::size_t count = pack(batch, granted);
  for (std::size_t index = 0; index < count; ++index) {
    std::byte* const frame = &batch.frames[index * kPageBytes];
    batch.ios[index] = {frame, slots[index], fingerprint_of(key_, frame)};
  }
  for (const Slot slot : std::span{slots}.subspan(count, granted - count)) below_.release(slot);
  submit(batch, Transfer::Kind::kWrite, count);
}

// Returns how many bundles it made.
std::size_t Bundler::pack(Batch& batch, std::size_t most_bundles) {
  std::array<std::size_t, kBatchBundles> filled{};
  std::size_t count = 0;
  for (std::size_t taken = 0; taken < kMaxRecordsPerStep && table_.coldest() != RecordId::kNone; ++taken) {
    const RecordId id = table_.coldest();
    if (table_[id].bundle != BundleId::kNone) {
      table_.drop_cell(id);
      continue;
    }
    const RecordHeader header{id, table_[id].length};
    std::size_t bundle = count - std::min(count, kOpenBundles);
    while (bundle < count && filled[bundle] + sizeof header + header.length > kPageBytes) ++bundle;
    if (bundle == most_bundles) break;
    count = std::max(count, bundle + 1);
    std::byte* const place = &batch.frames[bundle * kPageBytes + filled[bundle]];
    std::memcpy(place, &header, sizeof header);
    std::ranges::copy(table_.bytes_of(id), place + sizeof header);
    filled[bundle] += sizeof header + header.length;
    table_.begin_leaving(id);
  }
  for (std::size_t bundle = 0; bundle < count; ++bundle)
    std::ranges::fill(
        std::span{batch.frames}.subspan(bundle * kPageBytes, kPageBytes).subspan(filled[bundle]),
        std::byte{});
  return count;
}

void Bundler::compact(Batch& batch) {
  std::size_t count = 0;
  for (std::size_t left = std::min<std::size_t>(kMaxBundlesExamined, table_.bundle_ids());
       left > 0 && count < kBatchBundles; --left) {
    const BundleId id{hand_ = (hand_ + 1) % table_.bundle_ids()};
    if (!table_[id].is_sparse()) continue;
    table_.begin_reading(batch.bundles[count] = id);
    batch.ios[count] = {&batch.frames[count * kPageBytes], table_[id].slot, table_[id].fingerprint};
    ++count;
  }
  submit(batch, Transfer::Kind::kPrefetch, count);
}

void Bundler::submit(Batch& batch, Transfer::Kind kind, std::size_t count) {
  if (count == 0) return;
  batch.kind = kind;
  batch.pages = std::span{batch.ios}.first(count);
  batch.key = &key_;
  batch.owner = this;
  batch.is_busy = true;
  ++busy_batches_;
  below_.submit(batch);
}

void Bundler::on_finished(Transfer& transfer) {
  auto& batch = static_cast<Batch&>(transfer);
  const bool is_write = batch.kind == Transfer::Kind::kWrite;
  for (std::size_t index = 0; index < batch.pages.size(); ++index) {
    const PageIo& io = batch.ios[index];
    if (is_write) {
      table_.end_leaving(io.frame, batch.failed ? Slot::kNone : io.slot, io.fingerprint);
      if (batch.failed) below_.release(io.slot);
    } else {
      if (!batch.failed) table_.dissolve(batch.bundles[index], io.frame);
      table_.end_reading(batch.bundles[index]);
    }
  }
  if (batch.failed) (is_write ? rest_until_ : next_compaction_) = now_ + kRestAfterFailure;
  batch.is_busy = false;
  --busy_batches_;
}

}  // namespace farheap
