// The pager: a state machine that answers faults, reads ahead and keeps the program under its limit.
// One thread drives it, and nothing in it ever waits.
//
// The owner reports faults with `on_fault` and calls `step` until that returns false; then it may sleep
// until a fault comes, the store has news, a job ends or `next_deadline` passes.
#pragma once

#include <cstdint>
#include <vector>

#include "core/paging/evict/evictor.h"
#include "core/paging/fetch/fetcher.h"
#include "core/paging/fetch/prefetcher.h"
#include "core/paging/paging_state.h"
#include "core/paging/policy/batch_sizer.h"

namespace farheap {

class Pager {
 public:
  // However low the limit, so many pages may be resident: threads need several at once to make progress.
  static constexpr std::uint64_t kMinBudgetPages = 64;

  Pager(const PagerParts& parts, std::uint64_t limit_bytes);

  void set_limit(std::uint64_t bytes);
  // Bounds how long threads are held back for a first slab. By default the store's deadline does.
  void set_patience(Duration patience) { patience_ = patience; }

  // A thread touched an absent page. Repeated and outdated reports are harmless.
  void on_fault(Page page);

  // Does a bounded share of work. True if there is more to do right away.
  bool step();
  Instant next_deadline() const;

  std::size_t waiting_threads() const { return waiters_.size(); }

  // While paused, faults are still answered, even past the limit, but nothing else is started.
  void set_paused(bool paused) { paused_ = paused; }
  // Starts no read-ahead, and no read in `range`, until it is called with an empty range.
  void hold(PageRange range) { held_ = range; }
  // No page of `range` is arriving. Only then may its mapping change. `hold` brings this about.
  bool is_settled(PageRange range) const { return !fetcher_.touches(range); }
  // Sends off or puts back what is in trays. While paused, `is_idle` then follows.
  void flush() { evictor_.flush(state_.clock.now()); }
  // No page is in transit.
  bool is_idle() const { return evictor_.is_idle() && fetcher_.arriving_pages() == 0; }

  // No transfer or job is under way, so a step would find nothing new.
  bool is_quiet() const { return !evictor_.is_writing() && fetcher_.arriving_pages() == 0; }

  // The address space, which must be settled where it changes. The caller changes the real mapping
  // between the same two steps.
  void map(ManagedRange managed);
  void unmap(PageRange range);
  // The pages of `range` are now absent, and zero.
  void discard(PageRange range);
  // The pages of `from` are now at `to`, where a range of their own traits replaces what was there.
  // `from` stays managed, and empty. The two do not overlap.
  void move(PageRange from, Page to);
  void change_traits(PageRange range, Traits set, Traits clear);
  // These managed pages were made present by somebody else.
  void note_present(PageRange range);

  // Hints.
  void prefetch(PageRange range);
  void prefetch(std::span<const Page> pages);
  // The first page of `range` that has been taken out and is not back, or its end.
  Page first_absent(PageRange range) const;
  // Puts the resident pages of `range` first in line, and with `now` evicts them even if there is room.
  void demote(PageRange range, bool now);

  // In a fork child, which has a copy of an idle pager, and none of the threads that were waiting.
  void resume_in_child(PagingCounters& counters);

  PageTable& table() { return state_.table; }

 private:
  struct Waiter {
    Page page = 0;
    Instant since;
    bool in_stream = false;
  };

  void apply_budget();
  std::int64_t free_pages() const;
  bool may_pass_limit();
  void serve_waiters();
  // True once the thread has its page.
  bool serve(const Waiter& waiter);
  bool collect();
  bool read_ahead();
  bool shed_copies_if_scarce();
  // How far free frames are below what should be kept ready.
  std::int64_t shortfall() const;
  bool may_evict() { return !paused_ && evictor_.has_tray() && evictor_.is_possible(now_); }
  bool evict_in_pause();
  bool make_room();
  void publish();

  PagingState state_;
  Fetcher fetcher_{state_};
  Evictor evictor_{state_};
  Prefetcher prefetcher_{state_, fetcher_};
  BatchSizer eviction_runs_{1, 64};
  std::vector<Waiter> waiters_;  // At most one for each of the program's threads.
  std::uint64_t limit_bytes_ = 0;
  std::uint64_t budget_pages_ = 0;  // For resident and arriving pages: the limit, less buffers and tables.
  std::uint64_t headroom_pages_ = 0;
  std::uint64_t pages_to_force_out_ = 0;
  bool paused_ = false;
  PageRange held_;
  Duration patience_ = Duration::max();
  Instant awaiting_slots_since_ = kNever;
  Instant now_;
};

}  // namespace farheap
