// How the pager follows changes to the address space, and takes hints about it.
#include <utility>

#include "core/base/log.h"
#include "core/paging/pager.h"

namespace farheap {

void Pager::map(ManagedRange managed) {
  unmap(managed.pages);
  state_.ranges.add(managed);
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
  state_.table.for_each(range, [this](Page page, PageEntry& entry) {
    CHECK(entry.state != PageState::kArriving);
    state_.replacement.withdraw(page, entry);
    if (entry.state == PageState::kLeaving) evictor_.abandon(entry);
    if (entry.state == PageState::kFar) --state_.far_pages;
    state_.release_slot(entry);
    entry = PageEntry();
  });
  state_.table.prune(range);
  publish();
}

void Pager::move(PageRange from, Page to) {
  const auto moved = [&](Page page) { return page - from.begin + to; };
  unmap({to, moved(from.end)});
  state_.ranges.copy(from, to);
  state_.table.for_each(from, [&](Page page, PageEntry& old_entry) {
    CHECK(old_entry.state != PageState::kArriving);
    state_.replacement.withdraw(page, old_entry);
    PageEntry& entry = state_.table.at(moved(page));
    entry = std::exchange(old_entry, PageEntry());
    if (entry.state == PageState::kLeaving) evictor_.relabel(entry, moved(page));
    if (entry.state == PageState::kResident) state_.replacement.admit(moved(page), entry, entry.residency);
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
    if (entry.state != PageState::kResident || entry.residency != Residency::kKept) return;
    state_.replacement.withdraw(page, entry);
    state_.replacement.admit(page, entry);
  });
}

void Pager::note_present(PageRange range) {
  for (Page page = range.begin; page < range.end; ++page) {
    PageEntry& entry = state_.table.at(page);
    if (entry.state != PageState::kEmpty) continue;
    state_.replacement.note_arrival(page, entry, Arrival::kFresh);
    state_.replacement.admit(page, entry);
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
  return state_.table.find_first(range, [this](const PageEntry& entry) {
    // A page that is being installed may be in use already.
    return entry.state == PageState::kArriving ? fetcher_.is_reading(entry)
                                               : entry.state != PageState::kResident;
  });
}

void Pager::demote(PageRange range, bool now) {
  state_.table.for_each(range, [this](Page page, PageEntry& entry) {
    if (entry.state != PageState::kResident || entry.residency == Residency::kKept) return;
    state_.replacement.withdraw(page, entry);
    state_.replacement.admit(page, entry, Residency::kCold);
  });
  if (now) pages_to_force_out_ = state_.replacement.size_of(Residency::kCold);
}

void Pager::resume_in_child(PagingCounters& counters) {
  CHECK(is_idle());
  state_.counters = &counters;
  waiters_.clear();
  prefetcher_.cancel_all();
  paused_ = false;
  state_.ranges.for_each(kAllPages, [this](ManagedRange managed) {
    if ((managed.traits & trait::kDontFork) != 0) return unmap(managed.pages);
    if ((managed.traits & trait::kWipeOnFork) != 0) discard(managed.pages);
  });
  change_traits(kAllPages, 0, trait::kLocked);  // A child inherits no locks.
  set_limit(limit_bytes_);
}

}  // namespace farheap
