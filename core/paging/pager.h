// The pager of one process: a state machine that answers faults, reads ahead and keeps the process under its
// limit. One thread drives all the pagers of a job, and nothing in them ever waits.
//
// Each turn of that thread has these phases, in this order:
//   1. It reports changes of mappings, then faults: a fault must meet the table as the kernel has it now.
//   2. `request`: reads are queued, so that one poll of the store sends those of every process.
//   3. `TransferPool::deliver`: the store posts them, and hands back what has finished.
//   4. `complete`: pages are installed, which wakes their threads, and only then are victims chosen.
// When a turn does nothing it may sleep, until a fault, the helper's answer, news from the store or
// a change in the job's room.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/paging/evict/evictor.h"
#include "core/paging/fetch/fetcher.h"
#include "core/paging/fetch/prefetcher.h"
#include "core/paging/paging_state.h"

namespace farheap {

class Pager {
 public:
  // However low the limit, so many pages may be resident: threads need several at once to make progress.
  static constexpr std::uint64_t kMinBudgetPages = 64;

  enum class Mode : std::uint8_t {
    kPaging,
    kPaused,     // Faults are still answered, even past the limit, but nothing else is started.
    kRecalling,  // Likewise, and every far page is brought home.
  };

  Pager(const PagerParts& parts, std::uint64_t limit_bytes);
  // For the child of a fork: it shares every slot of `parent`, which must be settled.
  Pager(const PagerParts& parts, const Pager& parent);

  void set_limit(std::uint64_t limit_bytes);
  void set_mode(Mode mode) {
    mode_ = mode;
    state_.is_recalling = mode == Mode::kRecalling;
  }

  // The thread with this id touched an absent page. Repeated and outdated reports are harmless.
  void on_fault(Page page, std::uint32_t thread = 0);
  void on_taken(const TakeReport& report);
  // Each does a bounded share of work, and is true if it did any.
  bool request();
  bool complete();
  // For a moment in which no turn has work: looks for the next victims. False if there is no need.
  bool search_ahead();
  // For a process that has gone quiet: sends what is in buffers, and gives up those that are empty.
  void trim();

  // While not paging: puts leaving pages back. True once none is on its way out.
  bool settle() { return !evictor_.is_taking() && evictor_.put_all_back(); }
  // Once settled: no page is anywhere else.
  bool is_home() const { return count(PageState::kFar) + count(PageState::kArriving) == 0; }
  bool is_taking() const { return evictor_.is_taking(); }
  // No transfer or order is under way. Only then may it be destroyed.
  bool is_quiet() const { return !evictor_.is_writing() && !is_taking() && fetcher_.is_idle(); }
  // It has work that waits for the store, the helper or room, and so needs its part in each turn.
  bool is_waiting();
  std::size_t waiting_threads() const { return waiters_.size(); }
  bool can_evict() { return mode_ == Mode::kPaging && evictor_.is_possible(); }
  // Whether so many more pages may come in now.
  bool has_room(std::uint64_t pages);
  // What counts against its limit.
  std::uint64_t held_bytes() const { return charged_pages_ * kPageBytes; }

  // Changes to the address space, none of which may come while `is_taking`.
  //
  // Manages the parts of the range that are not managed yet, as empty pages.
  void adopt(ManagedRange managed);
  void unmap(PageRange range);
  // The pages of `range` are now zero.
  void discard(PageRange range);
  // The pages of `from` are now at `to`, where a range of their own traits replaces what was there.
  // `from` stays managed, and empty. The two do not overlap.
  void move(PageRange from, Page to);
  void change_traits(PageRange range, Traits set, Traits clear);
  // In a fork child, before its first fault: gives up what it has not inherited.
  void follow_fork_advice();
  // These managed pages were made present by somebody else.
  void note_present(PageRange range);

  // Hints.
  void prefetch(PageRange range);
  void prefetch(std::span<const Page> pages);
  // The first page of `range` that has been taken out and is not back, or its end.
  Page first_absent(PageRange range) const;
  // Puts the resident pages of `range` first in line, and with `now` evicts them even if there is room.
  void demote(PageRange range, bool now);

  const PageTable& table() const { return state_.table; }
  const RangeMap& ranges() const { return state_.ranges; }

 private:
  struct Waiter {
    Page page = 0;
    Instant since;
    bool in_stream = false;
    bool awaits_batch = false;  // A window that has yet to be read had its page, when last looked at.
    bool met_helper = false;    // Its page was being taken, so it may stay without an install that wakes it.
  };

  std::uint64_t count(PageState state) const { return state_.table.count(state); }
  void apply_limit();
  void offer_to_tier();
  std::uint64_t share_by_references(std::uint64_t bytes) const;
  std::uint64_t tier_bytes() const;
  std::uint64_t tier_bytes_soon() const;
  std::uint64_t table_bytes() const;
  std::uint64_t paged_in() const;
  std::int64_t free_pages() const { return static_cast<std::int64_t>(budget_pages_ - paged_in()); }
  void charge_job();

  bool read_ahead();
  bool recall();
  // True once the thread has its page.
  bool serve(Waiter& waiter, bool is_reading_ahead);
  bool has_page(const Waiter& waiter);
  template <typename IsServed>
  bool retire_waiters(IsServed is_served);
  bool shed_copies_if_scarce();
  // How far free frames are below what should be kept ready.
  std::int64_t shortfall() const;
  bool make_room();
  void publish();

  PagingState state_;
  Fetcher fetcher_{state_};
  Evictor evictor_{state_};
  Prefetcher prefetcher_{state_, fetcher_};

  std::vector<Waiter> waiters_;  // At most one for each of the program's threads.
  std::uint64_t limit_bytes_ = 0;
  std::uint64_t charged_pages_ = 0;  // To the job's room.
  std::uint64_t buffer_pages_ = 0;
  std::uint64_t budget_pages_ =
      0;  // For resident and arriving pages: the limit, less buffers, tables and tier.
  std::uint64_t headroom_pages_ = 0;
  std::uint64_t pages_to_force_out_ = 0;
  Mode mode_ = Mode::kPaging;
  Page recall_from_ = 0;
};

}  // namespace farheap
