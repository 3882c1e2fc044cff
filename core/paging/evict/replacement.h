// Which resident page leaves next. For the pager's thread.
//
// No accessed bit is visible, but three things are: why a page was brought in, how long ago, and how busy
// the absent pages around it are. Together they make its kind, and `ReturnRates` learns what evicting each
// kind costs. Tiles are drawn at random, and their pages of the cheapest kinds leave. So a scan goes out
// behind itself, part of a loop that does not fit stays, and a busy range is left alone.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/random.h"
#include "core/paging/evict/return_rates.h"
#include "core/paging/table/page_set.h"
#include "core/paging/table/page_table.h"

namespace farheap {

class Replacement {
 public:
  explicit Replacement(PageTable& table);
  // For fork: `table` is a copy of the parent's.
  Replacement(PageTable& table, const Replacement& parent) : Replacement(parent) { table_ = &table; }

  void set_capacity(std::uint64_t pages);
  std::uint64_t capacity() const { return capacity_; }

  // A page is on its way in. Call it while the entry is as eviction left it.
  void note_arrival(Page page, PageEntry& entry, Arrival arrival);
  // Makes the page resident.
  void admit(Page page, PageEntry& entry, Residency residency = Residency::kOrdinary);
  // Lets go of a page in any state. The caller gives it a new one, or admits it again.
  void withdraw(Page page, const PageEntry& entry);

  // Withdraws at most `max_pages` adjacent pages, the next to go, and marks them as being taken.
  // With `in_spans`, a page that follows a gap is judged as one that makes a run longer.
  PageRange next_victims(std::uint64_t max_pages, bool in_spans = false);
  // Does a microsecond of the search for `next_victims`, for when nobody waits. False if none is left to do.
  bool search_ahead();
  // Like `next_victims`, of those that are stuck, each in its turn.
  PageRange next_stuck(std::uint64_t max_pages) { return withdraw_all(stuck_.next_run(max_pages)); }
  // Records that a victim has left. Call it before the entry gets its new state.
  void note_departure(Page page, PageEntry& entry);
  Tick departure_time() const { return departures_.now(); }

  // For a far page: how many pages have been evicted since it was.
  std::uint64_t distance_of(const PageEntry& entry) const { return ticks_away(entry) * tick_pages_; }
  // Tile::heat around a page that is not empty.
  float heat_at(Page page) { return current_tile(page).heat(); }
  // The faults that a victim is expected to cause for each turnover that it is away.
  float victims_rate() const { return rates_.bar(); }
  // All the pages that have come in.
  std::uint64_t arrivals() const { return arrivals_; }

  std::uint64_t size_of(Residency residency) const { return sizes_[static_cast<std::size_t>(residency)]; }
  // The resident pages that count against the limit.
  std::uint64_t evictable() const { return size_of(Residency::kOrdinary) + size_of(Residency::kCold); }
  std::uint64_t resident() const {
    return evictable() + size_of(Residency::kStuck) + size_of(Residency::kKept);
  }
  std::uint64_t bytes() const { return tiles_.capacity() * sizeof(Page) + cold_.bytes() + stuck_.bytes(); }

 private:
  struct PageClock {
    // True if that ended a tick.
    bool count_page(std::uint64_t tick_pages) {
      pages = pages + 1 < tick_pages ? pages + 1 : 0;
      tick += pages == 0 ? 1 : 0;
      return pages == 0;
    }
    Tick now() const { return Tick{tick & kMask}; }
    std::uint32_t since(Tick then) const { return (tick - static_cast<std::uint32_t>(then)) & kMask; }

    static constexpr std::uint32_t kMask = (1U << kTickBits) - 1;
    std::uint64_t pages = 0;
    std::uint32_t tick = 0;
  };

  std::uint32_t ticks_away(const PageEntry& entry) const {
    return entry.is(PageState::kLeaving) ? 0 : departures_.since(entry.departed_at());
  }
  Tile& current_tile(Page page);
  void end_absence(Page page, const PageEntry& entry, double cost);
  unsigned circumstances_of(const PageEntry& entry, unsigned warmth) const;
  bool is_young(const PageEntry& entry) const;
  std::uint64_t round_pages() const;
  float rate_accepted_after(float rounds) const;
  std::optional<Page> search_tile();
  Page find_victim();
  std::optional<ReturnRates::Kind> kind_if_cheap(Page page);
  bool may_follow(Page page);
  PageRange next_candidates(std::uint64_t max_pages);
  PageRange withdraw_all(PageRange pages);

  PageTable* table_;
  ReturnRates rates_;
  std::vector<Page> tiles_;  // The first page of each that has ordinary pages.
  PageSet cold_;
  PageSet stuck_;
  std::array<std::uint64_t, 4> sizes_{};
  Random random_{1};
  Page hand_ = 0;                      // Where the search goes on. At the start of a tile, it draws another.
  std::uint64_t passed_over_ = 0;      // Since the last victim.
  std::vector<PageRange> candidates_;  // What `search_ahead` has found. Their pages may have changed since.
  std::uint64_t candidate_pages_ = 0;
  std::uint64_t capacity_ = 0;
  std::uint64_t arrivals_ = 0;
  std::uint64_t tick_pages_ = 1;
  PageClock admissions_;  // Ages resident pages.
  PageClock departures_;  // Times absences.
  std::uint32_t grace_ticks_ = 1;
};

}  // namespace farheap
