// One real pager, on a memory and a store that answer at once and keep no contents.
#pragma once

#include "core/paging/pager.h"

namespace farheap {

// Its slots are never shared.
struct InstantStore final : PageStore {
  static constexpr std::size_t kSlots = 16 * kGiB / kPageBytes;

  InstantStore() {
    free.reserve(kSlots);
    submitted.reserve(kMaxTransfers);
  }

  std::size_t allocate(std::span<Slot> slots) override {
    for (Slot& slot : slots) {
      if (free.empty()) free.push_back(next_unused++);
      slot = Slot{free.back()};
      free.pop_back();
    }
    return slots.size();
  }
  Room room() const override { return Room::kComing; }
  bool is_scarce() const override { return scarce; }
  void retain(Slot /*slot*/) override { CHECK(false); }
  void release(Slot slot) override { free.push_back(static_cast<std::uint32_t>(slot)); }
  bool is_on_disk(Slot /*slot*/) const override { return on_disk; }
  void submit(Transfer& transfer) override { submitted.push_back(&transfer); }
  void promote(Transfer& /*transfer*/) override {}
  Instant next_deadline() const override { return kNever; }
  Path path() const override { return apparent_path; }
  std::size_t poll(Instant /*now*/, std::span<Transfer*> finished) override {
    std::size_t count = 0;
    for (; count < finished.size() && !submitted.empty(); submitted.pop_back())
      finished[count++] = submitted.back();
    return count;
  }

  std::uint32_t next_unused = kMaxSlabPages;
  std::vector<std::uint32_t> free;
  std::vector<Transfer*> submitted;
  Path apparent_path;
  bool scarce = false;
  bool on_disk = false;
};

struct InstantPager final : Memory, Clock {
  explicit InstantPager(std::uint64_t limit_pages)
      : pager({*this, transfers, room, tier, *this, key, counters, frames}, limit_pages * kPageBytes) {
    pager.adopt({kAllPages});
  }

  Installed install(PageRange pages, const std::byte* /*frames*/) override { return {pages.size()}; }
  void wake(Page /*page*/) override {}
  bool can_take() override { return true; }
  bool takes_spans() override { return false; }
  bool is_ready() override { return true; }
  void take(const TakeOrder& /*order*/) override {}
  void vacate(std::span<std::byte> /*frames*/) override {}
  void lose(const std::string& /*message*/) override { CHECK(false); }
  Instant now() override { return {}; }

  bool turn() {
    if (pager.is_taking()) pager.on_taken(report);
    bool busy = pager.request();
    busy |= transfers.deliver(now());
    busy |= pager.complete();
    return busy || pager.is_taking();
  }
  void run() {
    while (turn()) continue;
  }
  void touch(Page page) {
    if (pager.table().state_of(page) == PageState::kResident) return;
    pager.on_fault(page);
    run();
  }
  void scan(Page pages) {
    for (Page page = 0; page < pages; ++page) touch(page);
  }

  static TakeReport report_of(Taken outcome) {
    TakeReport all;
    all.outcomes.fill(outcome);
    return all;
  }

  TakeReport report = report_of(Taken::kChanged);
  std::vector<std::byte> frames = std::vector<std::byte>(TransferPool::kFrames * kPageBytes);  // Never read.
  InstantStore store;
  TransferPool transfers{store, frames};
  JobRoom room;
  TierAccount tier;
  FingerprintKey key{};
  PagingCounters counters;
  Pager pager;
};

}  // namespace farheap
