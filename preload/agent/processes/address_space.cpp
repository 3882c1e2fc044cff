#include "preload/agent/processes/address_space.h"

#include <algorithm>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

// Most threads use little of their stacks, and would only pay for faults and events. A larger mapping than
// this is taken at once, whatever it looks like.
constexpr std::uint64_t kLargestOrdinaryStackPages = 16 * kMiB / kPageBytes;
constexpr std::uint64_t kLeastStackPagesInUse = kMiB / kPageBytes;
constexpr std::uint64_t kLargestGuardPages = kMiB / kPageBytes;
constexpr std::size_t kMaxPendingRanges = 65536;
constexpr std::uint64_t kMaxSearchedPages = 1 << 24;
// What is looked at in one go for far pages that a fork child has touched too early.
constexpr Page kCheckedPages = 2048;

bool follows_guard(std::span<const Vma> vmas, std::size_t index) {
  if (index == 0 || !vmas[index].is_writable) return false;
  const Vma& below = vmas[index - 1];
  return !below.is_accessible && below.pages.end == vmas[index].pages.begin &&
         below.pages.size() <= kLargestGuardPages;
}

const Vma* vma_at(std::span<const Vma> vmas, Page page) {
  const auto found = std::ranges::upper_bound(vmas, page, {}, [](const Vma& vma) { return vma.pages.end; });
  return found != vmas.end() && found->pages.contains(page) ? &*found : nullptr;
}

}  // namespace

std::vector<PageRange> AddressSpace::stretches(Page from, std::size_t most, Traits without) const {
  std::vector<PageRange> found;
  while (const std::optional<ManagedRange> next = pager_.ranges().first_in({from, kPageLimit})) {
    const PageRange pages = next->pages.clipped_to({from, kPageLimit});
    from = pages.end;
    if ((next->traits & without) != 0) continue;
    if (!found.empty() && found.back().end == pages.begin) {
      found.back().end = pages.end;
    } else if (found.size() < most) {
      found.push_back(pages);
    } else {
      break;
    }
  }
  return found;
}

Status AddressSpace::resume_in_child(const std::vector<PageRange>* maybe_present) {
  for (const PageRange stretch : stretches(0, SIZE_MAX, 0)) {
    const long result = memory_.watch(stretch);
    if (result == -EINVAL && pager_.first_absent(stretch) == stretch.end) {
      pager_.unmap(stretch);  // Another thread unmapped it, round libc, as this one forked.
    } else if (result != 0) {
      return {Error::kSystem, format_text("cannot watch the memory at %#lx: %s", stretch.address(),
                                          describe_errno(static_cast<int>(-result)))};
    }
  }
  mark_again();
  if (maybe_present == nullptr) return {};
  for (const PageRange range : *maybe_present)
    pager_.ranges().for_each(range, [this](ManagedRange part) { note_present(part.pages); });
  // Until now, a touch of a far page was given zeros. That takes a libc that touches more inside fork than we
  // know of.
  const auto is_far = [](const PageEntry& entry) { return entry.is(PageState::kFar); };
  Page touched = kPageLimit;
  for (Page page = 0; (page = pager_.table().find_first({page, kPageLimit}, is_far)) < kPageLimit;
       page += kCheckedPages) {
    view_.for_each_present({page, page + kCheckedPages}, [&](PageRange run) {
      if (const Page first = pager_.table().find_first(run, is_far); first < run.end) touched = first;
    });
  }
  if (touched == kPageLimit) return {};
  return {Error::kSystem, format_text("touched the page at %#lx inside fork, before it could be fetched",
                                      touched << kPageShift)};
}

// No event tells of advice about forks, so inline calls may have changed it. The child's mappings show what
// the kernel went by.
void AddressSpace::follow_fork_advice() {
  for (const Vma& vma : view_.read_vmas_in_full()) {
    const auto wiped = static_cast<Traits>(vma.traits & trait::kWipeOnFork);
    if (vma.is_private_anonymous)
      pager_.change_traits(vma.pages, wiped, (trait::kDontFork | trait::kWipeOnFork) & ~wiped);
  }
  pager_.follow_fork_advice();
}

void AddressSpace::apply_changes() {
  if ((memory_.changes.empty() && !search_put_off_) || memory_.outstanding()) return;
  bool may_have_new = false;
  for (const MappingChange& change : memory_.changes) {
    may_have_new |= change.is_inline && change.kind != MappingChange::Kind::kDiscard;
    if (change.kind == MappingChange::Kind::kMove) move(change);
    if (change.kind == MappingChange::Kind::kUnmap) pager_.unmap(change.pages);
    if (change.kind != MappingChange::Kind::kDiscard) continue;
    pager_.discard(change.pages);
    pager_.change_traits(change.pages, 0, trait::kKernelUse);
  }
  memory_.changes.clear();
  if (const PageRange crossed = std::exchange(memory_.crossed_drop, {}); !crossed.empty()) {
    const auto is_there = [&](const Vma& vma) {
      return vma.is_accessible && !vma.pages.clipped_to(crossed).empty();
    };
    if (std::ranges::any_of(view_.read_vmas(), is_there)) {
      memory_.lose(format_text(
          "an inline system call replaced the mapping at %#lx just as its pages were being dropped; "
          "on Linux 6.8 or later, with FARHEAP_EVICTION unset, that is safe",
          crossed.address()));
    }
  }
  std::optional<Search> search = std::exchange(search_put_off_, std::nullopt);
  if (may_have_new) search = std::max(search, std::optional{Search::kNew});
  if (search) discover(*search);
}

bool AddressSpace::must_put_off(Search search) {
  if (memory_.is_up_to_date()) return false;
  search_put_off_ = std::max(search_put_off_, std::optional{search});
  return true;
}

void AddressSpace::move(const MappingChange& change) {
  // Older kernels give the length from before the mapping shrank. Its true target has been unmapped already.
  PageRange target{change.to, std::min(change.to + change.pages.size(), kPageLimit)};
  if (const std::optional<ManagedRange> beyond = pager_.ranges().first_in(target))
    target.end = beyond->pages.begin;
  if (change.is_inline) {
    const std::vector<Vma> vmas = view_.read_vmas();
    Page end = target.begin;
    for (const Vma* vma = nullptr;
         end < target.end && (vma = vma_at(vmas, end)) != nullptr && vma->is_private_anonymous;)
      end = vma->pages.end;
    if (end > target.begin) target.end = std::min(target.end, end);
  }
  if (!target.clipped_to(change.pages).empty()) target.end = target.begin;
  if (!target.empty()) pager_.move({change.pages.begin, change.pages.begin + target.size()}, target.begin);
  if (next_to_mark_) mark_again();
}

bool AddressSpace::adopt(ManagedRange fresh) {
  if (fresh.pages.empty() || !fresh.pages.clipped_to(memory_.area()).empty() ||
      memory_.watch(fresh.pages) != 0)
    return false;
  pending_.remove(fresh.pages);
  pager_.adopt(fresh);
  if ((fresh.traits & trait::kLocked) != 0 && fresh.pages.size() <= kMaxSearchedPages)
    note_present(fresh.pages);
  return true;
}

void AddressSpace::extend(PageRange growth) {
  const std::optional<ManagedRange> last = pager_.ranges().find(growth.begin - 1);
  if (last) adopt({growth, static_cast<Traits>(last->traits & ~trait::kOfContents)});
}

void AddressSpace::change_traits(PageRange range, Traits set, Traits clear) {
  pager_.change_traits(range, set, clear);
  pager_.ranges().for_each_gap(range, [&](PageRange gap) {
    if (set != 0 && pending_.count() < kMaxPendingRanges)
      pending_.for_each_gap(gap, [this](PageRange unknown) { pending_.add({unknown}); });
    pending_.change(gap, set, clear);
  });
  if ((clear & trait::kDontFork) != 0) mark_again();
}

void AddressSpace::note_present(PageRange range, std::uint64_t most) {
  view_.for_each_present(range, [this](PageRange run) { pager_.note_present(run); }, most);
}

bool AddressSpace::is_worth_adopting(std::span<const Vma> vmas, std::size_t index) const {
  const Vma& vma = vmas[index];
  // Code that is not writable may be written through /proc/self/mem, which takes no fault.
  if (vma.is_executable && !vma.is_writable) return false;
  if (!vma.is_main_stack && (!follows_guard(vmas, index) || vma.pages.size() > kLargestOrdinaryStackPages))
    return true;
  std::uint64_t present = 0;
  if (vma.resident_pages.value_or(vma.pages.size()) >= kLeastStackPagesInUse)
    view_.for_each_present(vma.pages, [&](PageRange run) { present += run.size(); }, kLeastStackPagesInUse);
  return present >= kLeastStackPagesInUse;
}

void AddressSpace::discover(Search search) {
  if (!wants_marks_ || !memory_.has_helper() || must_put_off(search)) return;
  const std::vector<Vma> before = search == Search::kFirst ? view_.read_vmas_in_full() : view_.read_vmas();
  if (must_put_off(search)) return;
  std::vector<std::pair<std::size_t, PageRange>> watched;
  for (std::size_t index = 0; index < before.size(); ++index) {
    const PageRange pages = before[index].pages;
    if (!before[index].is_private_anonymous || pages.end > kPageLimit ||
        !pages.clipped_to(memory_.area()).empty())
      continue;
    if (!pager_.ranges().first_in(pages) && (search == Search::kGrowth || !is_worth_adopting(before, index)))
      continue;
    pager_.ranges().for_each_gap(pages, [&](PageRange gap) {
      if (memory_.watch(gap) == 0) watched.emplace_back(index, gap);
    });
  }
  if (watched.empty()) return;
  // Until it was watched, a mapping could be replaced unseen, by a shared one for instance.
  const std::vector<Vma> after = view_.read_vmas();
  if (must_put_off(search)) return;
  for (const auto& [index, gap] : watched) {
    Page end = gap.begin;
    for (const Vma* vma = nullptr;
         end < gap.end && (vma = vma_at(after, end)) != nullptr && vma->is_private_anonymous;)
      end = vma->pages.end;
    // Watching it again covers a private mapping that has taken the old one's place.
    if (end >= gap.end && memory_.watch(gap) == 0) {
      adopt_found(before, index, gap);
    } else {
      memory_.unwatch(gap);
    }
  }
  mark_again();
}

void AddressSpace::adopt_found(std::span<const Vma> vmas, std::size_t index, PageRange gap) {
  const Vma& vma = vmas[index];
  const std::optional<ManagedRange> grown = pager_.ranges().first_in(vma.pages);
  const Traits traits =
      grown ? grown->traits & ~trait::kOfContents : vma.traits | (vma.is_main_stack ? trait::kStack : 0);
  pager_.adopt({gap, traits});
  if (vma.wants_huge_pages && vma.resident_pages > 0) memory_.route().note_huge_pages();
  pending_.for_each(gap, [this](ManagedRange part) { pager_.change_traits(part.pages, part.traits, 0); });
  pending_.remove(gap);
  if (!grown && follows_guard(vmas, index))
    pager_.change_traits(gap.clipped_to({gap.end - kStackTopPages, gap.end}), trait::kKernelUse, 0);
  // Reservations can be vast, and are empty unless we are told otherwise. Others may map the zero page, which
  // does not count as resident, and is written to without a fault for us.
  const bool is_vast = vma.resident_pages && gap.size() > kMaxSearchedPages;
  note_present(gap, vma.is_accessible && !is_vast ? UINT64_MAX : vma.resident_pages.value_or(0));
}

void AddressSpace::follow_growth_to(Page page) {
  const std::optional<ManagedRange> above = pager_.ranges().first_in({page, kPageLimit});
  if (above && (above->traits & trait::kStack) != 0 &&
      above->pages.begin - page <= kLargestOrdinaryStackPages && memory_.is_up_to_date()) {
    return pager_.adopt(
        {{page, above->pages.begin}, static_cast<Traits>(above->traits & ~trait::kOfContents)});
  }
  discover(Search::kGrowth);
}

void AddressSpace::give_back() {
  for (const PageRange stretch : stretches(0, SIZE_MAX, 0)) memory_.unwatch(stretch);
  pager_.unmap(kAllPages);
}

void AddressSpace::set_marks(bool on) {
  wants_marks_ = on;
  next_to_mark_ = 0;
  being_marked_.clear();
}

void AddressSpace::go_on_marking() {
  if (!next_to_mark_ || memory_.outstanding() || !memory_.changes.empty()) return;
  being_marked_ = stretches(*next_to_mark_, TakeOrder::kMaxRuns, wants_marks_ ? 0 : trait::kDontFork);
  if (being_marked_.empty() || !memory_.has_helper()) return next_to_mark_.reset();
  memory_.order(wants_marks_ ? Order::Kind::kMark : Order::Kind::kUnmark, being_marked_);
}

void AddressSpace::on_marked(const TakeReport& report) {
  for (std::size_t index = 0; index < being_marked_.size() && report.outcomes[index] != Taken::kSkipped;
       ++index)
    next_to_mark_ = being_marked_[index].end;
}

}  // namespace farheap
