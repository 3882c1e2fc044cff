// Which resident page leaves next. For the pager's thread.
//
// No accessed bit is visible, so all that is known of a page is how soon it came back after eviction: its
// refault distance, counted in evictions. New pages wait on a short probation queue, so a scan passes
// through without touching the rest. A page that comes back within a memory's worth of evictions is
// protected. If the pages that this pushes out come back just as soon, the program is looping over more
// than fits; streams are then let in only rarely, so that one part of the loop stays resident.
#pragma once

#include <array>
#include <cstdint>
#include <deque>

#include "core/paging/page_table.h"

namespace farheap {

enum class Arrival : std::uint8_t {
  kFresh,    // First touched.
  kDemand,   // Fetched alone, for a thread.
  kStream,   // Fetched with others.
  kRescued,  // Wanted again before it had quite left.
};

class Replacement {
 public:
  explicit Replacement(PageTable& table) : table_(table) {}

  void set_capacity(std::uint64_t pages) { capacity_ = pages; }

  // For a far page: how many pages have been evicted since it was.
  std::uint64_t distance_of(const PageEntry& entry) const;

  // The queue that an arriving page has earned. Call it once, while the entry is as eviction left it.
  Queue judge(Page page, const PageEntry& entry, Arrival arrival);

  // Makes the page resident, at the young end of `queue`.
  void admit(Page page, PageEntry& entry, Queue queue);
  // Takes a resident page off its queue. The caller gives it a new state, or admits it again.
  void withdraw(const PageEntry& entry) { --sizes_[static_cast<std::size_t>(entry.queue)]; }

  // Withdraws at most `max_pages` adjacent pages, the next to go, and marks them as leaving.
  PageRange next_victims(std::uint64_t max_pages);
  // Likewise, from the old end of one queue.
  PageRange oldest_of(Queue queue, std::uint64_t max_pages);
  // Records that a withdrawn page has left.
  void stamp_departure(PageEntry& entry);
  // The stamp of a page that leaves now.
  std::uint32_t stamp() const;

  std::uint64_t size_of(Queue queue) const { return sizes_[static_cast<std::size_t>(queue)]; }
  // The resident pages that count against the limit.
  std::uint64_t evictable() const {
    return size_of(Queue::kCold) + size_of(Queue::kProbation) + size_of(Queue::kProtected);
  }
  std::uint64_t resident() const { return evictable() + size_of(Queue::kStuck) + size_of(Queue::kKept); }
  std::uint64_t bytes() const;

 private:
  static constexpr std::size_t kQueues = 5;

  // Adjacent pages that were admitted together. Those whose entry has lost the ticket are passed over.
  struct [[gnu::packed]] Run {
    Page begin : 36;
    std::uint64_t count : 6;
    std::uint64_t ticket : 22;
  };
  static constexpr std::uint64_t kMaxRunPages = 32;

  std::uint64_t probation_share() const;
  bool is_looping() const { return 2 * protected_returns_ > protected_departures_; }
  bool holds(const Run& run, Queue queue, Page page) const;
  bool withdraw_if_nearly_due(Page page, Queue queue);
  void pop_oldest_run(Queue queue);
  void drop_stale_runs(Queue queue);

  PageTable& table_;
  std::array<std::deque<Run>, kQueues> runs_;
  std::array<std::uint64_t, kQueues> sizes_{};
  std::uint64_t capacity_ = 0;
  std::uint64_t departures_ = 0;
  std::uint32_t last_ticket_ = 0;
  // Probation keeps its share only for pages that are young. So many runs at its old end have waited
  // through a share's worth of departures, and so many will have by `next_aging_`.
  std::size_t expired_runs_ = 0;
  std::size_t aging_runs_ = 0;
  std::uint64_t next_aging_ = 0;
  // Both fade together, so their ratio is recent.
  std::uint64_t protected_departures_ = 0;
  std::uint64_t protected_returns_ = 0;
};

}  // namespace farheap
