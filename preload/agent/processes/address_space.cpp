#include "preload/agent/processes/address_space.h"

#include <algorithm>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxPendingRanges = 65536;
// What is looked at in one go for far pages that a fork child has touched too early.
constexpr Page kCheckedPages = 2048;

}  // namespace

std::vector<PageRange> AddressSpace::stretches(Page from, std::size_t most) const {
  std::vector<PageRange> found;
  Traits last = 0;
  while (const std::optional<ManagedRange> next = pager_.ranges().first_in({from, kPageLimit})) {
    const PageRange pages = next->pages.clipped_to({from, kPageLimit});
    from = pages.end;
    const bool is_alike = ((std::exchange(last, next->traits) ^ next->traits) & trait::kDontFork) == 0;
    if (!found.empty() && found.back().end == pages.begin && is_alike) {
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
  for (const PageRange stretch : stretches(0, SIZE_MAX)) {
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
  if (!memory_.changes.empty()) refusals_.clear();
  memory_.changes.clear();
  if (const PageRange crossed = std::exchange(memory_.crossed_drop, {}); !crossed.empty()) {
    const auto is_there = [&](const Vma& vma) {
      return vma.is_accessible && !vma.pages.clipped_to(crossed).empty();
    };
    if (std::ranges::any_of(view_.read_vmas(), is_there)) memory_.lose_to_drop(crossed);
  }
  std::optional<Search> search = std::exchange(search_put_off_, std::nullopt);
  if (may_have_new) search = std::max(search, std::optional{Search::kNew});
  if (search) discover(*search);
}

void AddressSpace::move(const MappingChange& change) {
  // Older kernels give the length from before the mapping shrank. Its true target has been unmapped already.
  PageRange target{change.to, std::min(change.to + change.pages.size(), kPageLimit)};
  if (const std::optional<ManagedRange> beyond = pager_.ranges().first_in(target))
    target.end = beyond->pages.begin;
  if (change.is_inline) {
    const Page end = end_of_private_anonymous(view_.read_vmas(), target);
    if (end > target.begin) target.end = end;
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
  // The kernel fills a mapping that is locked from the start, perhaps by a call that no wrapper saw.
  bool is_filled = false;
  view_.for_each_present(PageRange::single(fresh.pages.begin), [&](PageRange) { is_filled = true; });
  if (is_filled) note_present(fresh.pages);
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

void AddressSpace::give_back() {
  for (const PageRange stretch : stretches(0, SIZE_MAX)) memory_.unwatch(stretch);
  pager_.unmap(kAllPages);
}

bool AddressSpace::begin_to_unmark(bool may_wait) {
  if (!wants_marks_) return true;
  discover(Search::kGrowth);  // Part of a mapping that stayed marked would be missing in the child.
  if (search_put_off_ && may_wait) return false;
  set_marks(false);
  return true;
}

void AddressSpace::set_marks(bool on) {
  wants_marks_ = on;
  next_to_mark_ = 0;
  being_marked_.clear();
}

void AddressSpace::go_on_marking() {
  if (!next_to_mark_ || memory_.outstanding() || !memory_.changes.empty() || memory_.is_helper_held()) return;
  being_marked_ = stretches(*next_to_mark_, TakeOrder::kMaxRuns);
  if (being_marked_.empty() || !memory_.has_helper()) return next_to_mark_.reset();
  for (std::size_t index = 0; index < being_marked_.size(); ++index) {
    const Traits traits = pager_.ranges().find(being_marked_[index].begin)->traits;
    memory_.block().order.has_fork_advice[index] = (traits & trait::kDontFork) != 0;
  }
  memory_.order(wants_marks_ ? Order::Kind::kMark : Order::Kind::kUnmark, being_marked_);
}

void AddressSpace::on_marked(const TakeReport& report) {
  for (std::size_t index = 0; index < being_marked_.size() && report.outcomes[index] != Taken::kSkipped;
       ++index)
    next_to_mark_ = being_marked_[index].end;
}

}  // namespace farheap
