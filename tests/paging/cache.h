// The real choice of victims, in a memory of a fixed size where pages come and go at once.
#pragma once

#include "core/base/log.h"
#include "core/paging/evict/replacement.h"

namespace farheap::testing {

struct Cache {
  static constexpr std::uint64_t kLongestRun = 8;

  explicit Cache(std::uint64_t capacity) { replacement.set_capacity(capacity); }

  // Returns how many of the pages were absent.
  std::uint64_t touch(PageRange range, Arrival arrival) {
    std::uint64_t misses = 0;
    for (Page page = range.begin; page < range.end; ++page) {
      PageEntry& entry = table.at(page);
      if (entry.state == PageState::kResident) continue;
      ++misses;
      replacement.note_arrival(page, entry, entry.state == PageState::kEmpty ? Arrival::kFresh : arrival);
      replacement.admit(page, entry);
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
      table.at(page).state = PageState::kFar;
    }
  }

  void change_residency(Page page, Residency residency) {
    replacement.withdraw(page, table.at(page));
    replacement.admit(page, table.at(page), residency);
  }

  PageTable table;
  Replacement replacement{table};
  std::uint64_t evictions = 0;
  std::uint64_t runs = 0;
};

}  // namespace farheap::testing
