// The real choice of victims, in a memory of a fixed size where pages come and go at once.
#pragma once

#include <tuple>

#include "core/base/log.h"
#include "core/paging/evict/replacement.h"

namespace farheap::testing {

// For a page that is being taken.
inline void send_far(PageTable& table, PageEntry& entry, Tick now) {
  if (entry.has_slot()) return table.mark_far(entry, now);
  table.hold_in_buffer(entry, FrameId{}, Fingerprint{});
  table.finish_write(entry, Slot{1}, now);
}

inline void make_resident(PageTable& table, Page page) {
  if (table.state_of(page) == PageState::kResident) return;
  table.begin_arrival(table.at(page), BatchId{});
  table.admit(table.at(page), Residency::kOrdinary, Tick{});
}

inline void make_far(PageTable& table, Page page) {
  make_resident(table, page);
  table.begin_take(table.at(page));
  send_far(table, table.at(page), Tick{});
}

inline void make_empty(PageTable& table, PageEntry& entry) { std::ignore = table.mark_empty(entry); }

struct Cache {
  static constexpr std::uint64_t kLongestRun = 8;

  explicit Cache(std::uint64_t capacity) { replacement.set_capacity(capacity); }

  // Returns how many of the pages were absent.
  std::uint64_t touch(PageRange range, Arrival arrival) {
    std::uint64_t misses = 0;
    for (Page page = range.begin; page < range.end; ++page) {
      PageEntry& entry = table.at(page);
      if (entry.is(PageState::kResident)) continue;
      ++misses;
      replacement.note_arrival(page, entry, entry.is(PageState::kEmpty) ? Arrival::kFresh : arrival);
      table.begin_arrival(entry, BatchId{});
      replacement.admit(page, entry);
      for (int step = 0; searches_ahead && step < 4; ++step) replacement.search_ahead();
      while (replacement.evictable() > replacement.capacity()) evict();
    }
    return misses;
  }

  void evict() {
    const PageRange victims = replacement.next_victims(kLongestRun);
    CHECK(!victims.empty());
    ++runs;
    evictions += victims.size();
    for (Page page = victims.begin; page < victims.end; ++page) {
      replacement.note_departure(page, table.at(page));
      send_far(table, table.at(page), replacement.departure_time());
    }
  }

  void change_residency(Page page, Residency residency) {
    replacement.withdraw(page, table.at(page));
    replacement.admit(page, table.at(page), residency);
  }

  PageTable table;
  Replacement replacement{table};
  bool searches_ahead = false;
  std::uint64_t evictions = 0;
  std::uint64_t runs = 0;
};

}  // namespace farheap::testing
