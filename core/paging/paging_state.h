// What a pager's parts share. For the pager's thread.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/base/fingerprint.h"
#include "core/budget/job_room.h"
#include "core/paging/evict/replacement.h"
#include "core/paging/host.h"
#include "core/paging/table/page_table.h"
#include "core/paging/table/range_map.h"
#include "core/paging/transfer_pool.h"
#include "core/stats/counters.h"
#include "core/store/slots/slot_census.h"
#include "core/store/tier/tier_account.h"

namespace farheap {

// All that a pager is given. Each part outlives it.
struct PagerParts {
  Memory& memory;
  TransferPool& transfers;
  JobRoom& room;
  TierAccount& tier;
  Clock& clock;
  const FingerprintKey& key;  // A fork child has its parent's.
  PagingCounters& counters;
  std::span<std::byte> evict_frames;  // Evictor::kFrames pages, which the helper fills.
  const Probes* probes = nullptr;     // Optional.
};

struct PagingState : PagerParts {
  explicit PagingState(const PagerParts& parts) : PagerParts(parts) {}
  PagingState(const PagerParts& parts, const PagingState& parent)
      : PagerParts(parts),
        ranges(parent.ranges),
        table(parent.table),
        replacement(table, parent.replacement),
        keeps_copies(parent.keeps_copies) {
    table.for_each(kAllPages, [this](Page /*page*/, const PageEntry& entry) {
      if (entry.has_slot()) retain(entry.slot());
    });
  }

  // Every reference that this process has to a slot passes through these three.
  void count_in(Slot slot) { slots.add(slot); }
  void retain(Slot slot) {
    store.retain(slot);
    count_in(slot);
  }
  void release(Slot slot) {
    if (slot == Slot::kNone) return;
    slots.remove(slot);
    store.release(slot);
  }

  // A page in a gap would be dropped with its span, so it waits for the helper's answer.
  bool is_in_gap(PageRange pages) const {
    return std::ranges::any_of(gaps, [pages](PageRange gap) { return !gap.clipped_to(pages).empty(); });
  }
  Installed install(PageRange pages, const std::byte* frames) {
    return is_in_gap(pages) ? Installed{0, Installed::Stop::kChanging} : memory.install(pages, frames);
  }

  PageStore& store = transfers.store();
  RangeMap ranges;
  std::vector<PageRange> gaps;  // Inside the spans that are being taken.
  PageTable table;
  Replacement replacement{table};
  SlotCensus slots{store};
  std::uint64_t offered_bytes = 0;  // To the compressed tier.
  bool may_compress = true;         // Not once the tables for that take much of the limit.
  bool is_recalling = false;
  bool keeps_copies = false;  // Some resident page may have a slot.
  bool out_of_slots = false;  // The store has no room.
};

}  // namespace farheap
