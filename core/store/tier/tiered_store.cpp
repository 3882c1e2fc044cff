#include "core/store/tier/tiered_store.h"

#include <algorithm>

#include "core/base/workers.h"

namespace farheap {
namespace {

using Source = TierPolicy::Source;

// A fault that arrives meanwhile waits for this much.
constexpr std::size_t kCompressionsPerPoll = 8;
constexpr Duration kWorkToPack = std::chrono::microseconds{3};
constexpr Duration kWorkToUnpack = std::chrono::nanoseconds{1500};

}  // namespace

TieredStore::TieredStore(PageStore& below, When choice, TierHost& host, const FingerprintKey& key,
                         RemoteCounters& counters)
    : below_(below), host_(host), key_(key), counters_(counters), policy_(choice) {
  account_.wanted_share = policy_.share();
  finished_.reserve(kMaxTransfers);
}

void TieredStore::submit(Transfer& transfer) {
  const bool is_demand = transfer.kind == Transfer::Kind::kDemand;
  if (transfer.kind == Transfer::Kind::kWrite)
    return transfer.may_compress && policy_.should_compress(below_.path())
               ? writes_.push_back(&new_task(transfer))
               : below_.submit(transfer);
  if (std::ranges::none_of(transfer.pages, is_compressed, &PageIo::slot)) {
    policy_.on_read(Source::kUncompressed, transfer.pages.size(), is_demand, {});
    return below_.submit(transfer);
  }
  is_demand ? start_read(new_task(transfer)) : prefetches_.push_back(&new_task(transfer));
}

TieredStore::Task& TieredStore::new_task(Transfer& transfer) {
  if (idle_.empty()) idle_.push_back(&tasks_.emplace_back());
  Task& task = *idle_.back();
  idle_.pop_back();
  task.transfer = &transfer;
  task.plain.task = task.bundles.task = &task;
  task.plain.ios.clear();
  task.bundles.ios.clear();
  task.wanted.clear();
  task.records.clear();
  transfer.failed = false;
  transfer.loss.clear();
  transfer.tier_hits = 0;
  return task;
}

void TieredStore::promote(Transfer& transfer) {
  const auto task = std::ranges::find(tasks_, &transfer, &Task::transfer);
  if (task == tasks_.end()) return below_.promote(transfer);
  if (std::erase(prefetches_, &*task) != 0) start_read(*task);
  for (Part* part : {&task->plain, &task->bundles}) {
    if (part->is_pending) below_.promote(*part);
  }
}

void TieredStore::start_read(Task& task) {
  Transfer& transfer = *task.transfer;
  unpackings_.clear();
  for (const PageIo& page : transfer.pages) {
    CHECK(!is_compressed(page.slot) || table_.is_referenced(record_in(page.slot)));
    if (!is_compressed(page.slot)) {
      task.plain.ios.push_back(page);
    } else if (const Record& record = table_[record_in(page.slot)]; !record.is_in_tier()) {
      task.wanted.push_back({table_[record.bundle].slot, record.bundle, record.offset, &page});
    } else {
      unpackings_.push_back({table_.bytes_of(record_in(page.slot)), &page});
      table_.note_use(record_in(page.slot));
      ++transfer.tier_hits;
    }
  }
  unpack(unpackings_, transfer);
  std::ranges::sort(task.wanted, {},
                    [](const Wanted& wanted) { return std::pair{wanted.bundle_slot, wanted.page}; });
  for (const Wanted& wanted : task.wanted) {
    if (!task.bundles.ios.empty() && task.bundles.ios.back().slot == wanted.bundle_slot) continue;
    table_.begin_reading(wanted.bundle);
    task.bundles.ios.push_back({wanted.page->frame, wanted.bundle_slot, table_[wanted.bundle].fingerprint});
  }
  const bool is_demand = transfer.kind == Transfer::Kind::kDemand;
  policy_.on_read(Source::kTier, transfer.tier_hits, is_demand, below_.path());
  policy_.on_read(Source::kUncompressed, task.plain.ios.size(), is_demand, {});
  policy_.on_read(Source::kBundle, task.wanted.size(), is_demand, below_.path());
  submit_part(task.plain, transfer.key);
  submit_part(task.bundles, &key_);
  finish_if_done(task);
}

// A bundle has passed its own check by now, so the decompressor sees only what the compressor wrote.
void TieredStore::unpack(std::span<Unpacking> pages, Transfer& transfer) {
  parallel_for(pages.size(), pages.size() * kWorkToUnpack, [&](std::size_t index) {
    auto& [record, page, time, is_sound] = pages[index];
    const Instant start = host_.now();
    const bool is_whole = host_.decompress(record, page->frame);
    time = host_.now() - start;
    is_sound = is_whole && fingerprint_of(*transfer.key, page->frame) == page->fingerprint;
  });
  for (const Unpacking& unpacked : pages) {
    policy_.on_decompressed(unpacked.time);
    if (unpacked.is_sound) continue;
    counters_.checksum_failures.add();
    transfer.failed = true;
    transfer.loss =
        "a far page is lost: its compressed form fails its checksum. This host's memory may be faulty";
  }
}

// A record comes back into the tier only if it is wanted more often than what would make way. So a loop that
// does not fit leaves part of itself there.
void TieredStore::unpack_bundles(Task& task) {
  const bool has_arrived = !task.bundles.failed;
  for (auto wanted = task.wanted.begin(); wanted != task.wanted.end();) {
    const BundleId bundle = wanted->bundle;
    if (has_arrived) {
      std::copy_n(wanted->page->frame, kPageBytes, scratch_.begin());
      if (bundler_.has_spare_room()) table_.admit_all(bundle, scratch_.data());
    }
    for (; wanted != task.wanted.end() && wanted->bundle == bundle; ++wanted) {
      if (!has_arrived) continue;
      const RecordId id = record_in(wanted->page->slot);
      CHECK(table_.is_referenced(id));
      Unpacking one{std::span{scratch_}.subspan(wanted->offset, table_[id].length), wanted->page};
      unpack({&one, 1}, *task.transfer);
      if (!bundler_.is_overfull() && table_.is_warmer_than_coldest(id))
        table_.admit(id, bundle, scratch_.data());
      table_.note_use(id);
    }
    table_.end_reading(bundle);
  }
}

// A write waits to begin while room is being made for it.
bool TieredStore::can_compress() const {
  return !writes_.empty() && (is_compressing() || !bundler_.is_overfull() || !bundler_.is_making_room());
}

// True once every page has been tried. While the tier is overfull and cannot shed, the rest stay as they are.
bool TieredStore::compress_some(Task& task) {
  const std::span<const PageIo> pages = task.transfer->pages;
  const bool has_room = !bundler_.is_overfull() || bundler_.due() <= polled_at_ || table_.cell_bytes() == 0;
  packings_.resize(std::max(packings_.size(), kCompressionsPerPoll * parallel_width()));
  std::size_t count = 0;
  for (; task.records.size() < pages.size() && count < kCompressionsPerPoll * parallel_width();
       task.records.push_back(Slot::kNone)) {
    if (has_room && policy_.should_try(pages[task.records.size()].region))
      packings_[count++].index = task.records.size();
  }
  parallel_for(count, count * kWorkToPack, [&](std::size_t index) {
    Packing& packing = packings_[index];
    const Instant start = host_.now();
    packing.length = host_.compress(pages[packing.index].frame, packing.record);
    packing.time = host_.now() - start;
  });
  for (const auto& [index, length, time, record] : std::span{packings_}.first(count)) {
    policy_.on_compressed(pages[index].region, length, time);
    if (length == 0) continue;
    task.records[index] =
        Slot{kCompressedBit + static_cast<std::uint32_t>(table_.add(std::span{record}.first(length)))};
    counters_.pages_compressed.add();
    counters_.compressed_bytes.add(length);
  }
  return task.records.size() == pages.size();
}

// The pages that did not compress take the first of the slots, and so are still adjacent.
void TieredStore::start_write(Task& task) {
  const std::span<PageIo> pages = task.transfer->pages;
  for (std::size_t index = 0; index < pages.size(); ++index) {
    if (task.records[index] != Slot::kNone) continue;
    task.records[index] = pages[task.plain.ios.size()].slot;
    task.plain.ios.push_back({pages[index].frame, task.records[index], pages[index].fingerprint});
  }
  for (const PageIo& page : pages.subspan(task.plain.ios.size())) below_.release(page.slot);
  for (std::size_t index = 0; index < pages.size(); ++index) pages[index].slot = task.records[index];
  submit_part(task.plain, task.transfer->key);
  finish_if_done(task);
}

void TieredStore::submit_part(Part& part, const FingerprintKey* key) {
  if (part.ios.empty()) return;
  part.kind = part.task->transfer->kind;
  part.pages = part.ios;
  part.key = key;
  part.owner = this;
  part.is_pending = true;
  below_.submit(part);
}

void TieredStore::on_finished(Transfer& transfer) {
  auto& part = static_cast<Part&>(transfer);
  Task& task = *part.task;
  part.is_pending = false;
  task.transfer->failed |= part.failed;
  if (!part.loss.empty()) task.transfer->loss = part.loss;
  if (&part == &task.bundles) unpack_bundles(task);
  finish_if_done(task);
}

void TieredStore::finish_if_done(Task& task) {
  if (task.plain.is_pending || task.bundles.is_pending) return;
  finished_.push_back(std::exchange(task.transfer, nullptr));
  idle_.push_back(&task);
}

std::size_t TieredStore::poll(Instant now, std::span<Transfer*> finished) {
  polled_at_ = now;
  std::array<Transfer*, 64> arrived;
  for (Transfer* transfer : std::span{arrived}.first(below_.poll(now, arrived))) {
    if (transfer->owner == this || bundler_.owns(*transfer)) {
      transfer->owner->on_finished(*transfer);
    } else {
      finished_.push_back(transfer);
    }
  }
  // A thread that can go on now should not wait for other work, but neither may that be put off for ever.
  put_off_background_ = !finished_.empty() && !put_off_background_;
  if (!put_off_background_) do_background_work();
  const auto count = static_cast<std::ptrdiff_t>(std::min(finished.size(), finished_.size()));
  std::copy_n(finished_.begin(), count, finished.begin());
  finished_.erase(finished_.begin(), finished_.begin() + count);
  return count;
}

void TieredStore::do_background_work() {
  if (std::exchange(spilled_bytes_, counters_.spilled_bytes.get()) != counters_.spilled_bytes.get())
    table_.recount();
  policy_.adapt(account_, table_.records_in_tier(), table_.records_beyond());
  account_.wanted_share = policy_.share();
  if (!is_compressing()) bundler_.step(polled_at_);
  for (std::size_t left = parallel_width(); left > 0 && !prefetches_.empty(); --left) {
    start_read(*prefetches_.front());
    prefetches_.erase(prefetches_.begin());
  }
  if (!can_compress() || !compress_some(*writes_.front())) return;
  start_write(*writes_.front());
  writes_.erase(writes_.begin());
}

Instant TieredStore::next_deadline() const {
  if (!finished_.empty() || !prefetches_.empty() || can_compress()) return polled_at_;
  return std::min(below_.next_deadline(), bundler_.due());
}

}  // namespace farheap
