// How the pager follows changes to the address space, and takes hints about it.
#include <algorithm>

#include "core/paging/pager.h"

namespace farheap {

void Pager::adopt(ManagedRange managed) {
  state_.ranges.for_each_gap(managed.pages, [&](PageRange gap) { state_.ranges.add({gap, managed.traits}); });
}

void Pager::unmap(PageRange range) {
  discard(range);
  state_.ranges.remove(range);
  // A thread that waits here must try again, and meet whatever is there now.
  std::erase_if(waiters_, [&](const Waiter& waiter) {
    if (range.contains(waiter.page)) state_.memory.wake(waiter.page);
    return range.contains(waiter.page);
  });
}

void Pager::discard(PageRange range) {
  CHECK(!is_taking());
  if (state_.probes != nullptr) state_.probes->free(range);
  fetcher_.cancel(range);
  state_.table.for_each(range, [this](Page page, PageEntry& entry) {
    state_.replacement.withdraw(page, entry);
    if (entry.is(PageState::kLeaving)) evictor_.abandon(entry);
    state_.release(state_.table.mark_empty(entry));
  });
  state_.table.prune(range);
  publish();
}

void Pager::move(PageRange from, Page to) {
  const auto moved = [&](Page page) { return page - from.begin + to; };
  unmap({to, moved(from.end)});
  if (state_.probes != nullptr) state_.probes->free(from);
  fetcher_.cancel(from);
  state_.ranges.copy(from, to);
  state_.table.for_each(from, [&](Page page, PageEntry& old_entry) {
    state_.replacement.withdraw(page, old_entry);
    PageEntry& entry = state_.table.at(moved(page));
    // A page that left as zeros may still count as away from there.
    state_.replacement.withdraw(moved(page), entry);
    PageTable::move(old_entry, entry);
    if (entry.is(PageState::kLeaving)) evictor_.relabel(entry, moved(page));
    if (entry.is(PageState::kResident)) state_.replacement.admit(moved(page), entry, entry.residency());
  });
  state_.table.prune(from);
}

void Pager::change_traits(PageRange range, Traits set, Traits clear) {
  bool released = false;
  state_.ranges.for_each(
      range, [&](ManagedRange part) { released |= (part.traits & clear & trait::kKeptLocal) != 0; });
  state_.ranges.change(range, set, clear);
  if (!released) return;
  // Eviction sets aside again those that have another reason to stay.
  state_.table.for_each(range, [this](Page page, PageEntry& entry) {
    if (!entry.is(PageState::kResident) || entry.residency() != Residency::kKept) return;
    state_.replacement.withdraw(page, entry);
    state_.replacement.admit(page, entry);
  });
}

void Pager::follow_fork_advice() {
  state_.ranges.for_each(kAllPages, [this](ManagedRange managed) {
    if ((managed.traits & trait::kDontFork) != 0) return unmap(managed.pages);
    if ((managed.traits & trait::kWipeOnFork) != 0) discard(managed.pages);
  });
}

void Pager::note_present(PageRange range) {
  for (Page page = range.begin; page < range.end; ++page) {
    PageEntry& entry = state_.table.at(page);
    if (!entry.is(PageState::kEmpty) && !entry.is(PageState::kFar)) continue;
    state_.replacement.note_arrival(page, entry, Arrival::kFresh);
    state_.table.begin_arrival(entry, BatchId{});
    state_.replacement.admit(page, entry);
    state_.keeps_copies |= entry.has_slot();
  }
}

void Pager::prefetch(PageRange range) {
  // More would push out its own beginning.
  prefetcher_.request(range.clipped_to({range.begin, range.begin + budget_pages_ / 2}));
}

void Pager::prefetch(std::span<const Page> pages) {
  std::uint64_t allowance = budget_pages_ / 2;
  for (const Page page : pages) {
    if (state_.table.state_of(page) != PageState::kFar) continue;
    prefetcher_.request(PageRange::single(page));
    if (--allowance == 0) break;
  }
}

Page Pager::first_absent(PageRange range) const {
  return state_.table.find_first(range, [](const PageEntry& entry) {
    return entry.is(PageState::kArriving) ? entry.has_slot() : !entry.is(PageState::kResident);
  });
}

void Pager::demote(PageRange range, bool now) {
  state_.table.for_each(range, [this](Page page, PageEntry& entry) {
    if (!entry.is(PageState::kResident) || entry.residency() == Residency::kKept) return;
    state_.replacement.withdraw(page, entry);
    state_.replacement.admit(page, entry, Residency::kCold);
  });
  if (!now) return;
  pages_to_force_out_ = state_.replacement.size_of(Residency::kCold);
  evictor_.insist_on_cold_pages();
}

}  // namespace farheap
