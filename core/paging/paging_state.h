// What the pager's parts share. For the pager's thread.
#pragma once

#include "core/base/fingerprint.h"
#include "core/paging/evict/replacement.h"
#include "core/paging/host.h"
#include "core/paging/policy/pause_gauge.h"
#include "core/paging/table/page_table.h"
#include "core/paging/table/range_map.h"
#include "core/stats/counters.h"
#include "core/store/page_store.h"

namespace farheap {

// All that the pager is given. Each part outlives it.
struct PagerParts {
  Memory& memory;
  PageStore& store;
  Crew& crew;
  Clock& clock;
  RangeMap& ranges;
  const FingerprintKey& key;
  PagingCounters* counters = nullptr;
  // Page-aligned and unpaged: Fetcher::kFrameBytes and Evictor::kFrameBytes long.
  std::span<std::byte> fetch_frames;
  std::span<std::byte> evict_frames;
  const Probes* probes = nullptr;  // Optional.
};

struct PagingState : PagerParts {
  explicit PagingState(const PagerParts& parts) : PagerParts(parts) {}

  void release_slot(PageEntry& entry) {
    if (entry.slot != Slot::kNone) store.release(entry.slot);
    entry.slot = Slot::kNone;
  }

  PageTable table;
  Replacement replacement{table};
  PauseGauge pauses;
  std::uint64_t far_pages = 0;
  bool keeps_copies = false;  // Some resident page may have a slot.
  bool out_of_slots = false;  // The store has no room.
};

// Calls `visit(range, position)` for each run of adjacent pages in `pages`.
template <typename Visit>
void for_each_run(std::span<const Page> pages, Visit visit) {
  for (std::size_t begin = 0, end = 0; begin < pages.size(); begin = end) {
    for (end = begin + 1; end < pages.size() && pages[end] == pages[end - 1] + 1;) ++end;
    visit(PageRange{pages[begin], pages[end - 1] + 1}, begin);
  }
}

}  // namespace farheap
