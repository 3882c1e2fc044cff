// How the agent finds out from /proc what neither a wrapper nor an event has told it.
#include <algorithm>
#include <bit>

#include "preload/agent/processes/address_space.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

// Most threads use little of their stacks, and would only pay for faults and events. A larger mapping than
// this is taken at once, whatever it looks like.
constexpr std::uint64_t kLargestOrdinaryStackPages = 16 * kMiB / kPageBytes;
constexpr std::uint64_t kLeastStackPagesInUse = kMiB / kPageBytes;
constexpr std::uint64_t kLargestGuardPages = kMiB / kPageBytes;
constexpr std::uint64_t kMaxSearchedPages = 1 << 24;
// Most changes of mappings are reported sooner than a fault is refused so often.
constexpr std::uint64_t kLeastRefusals = 16;

bool follows_guard(std::span<const Vma> vmas, std::size_t index) {
  if (index == 0 || !vmas[index].is_writable) return false;
  const Vma& below = vmas[index - 1];
  return !below.is_accessible && below.pages.end == vmas[index].pages.begin &&
         below.pages.size() <= kLargestGuardPages;
}

}  // namespace

bool AddressSpace::must_put_off(Search search) {
  if (memory_.is_up_to_date()) return false;
  search_put_off_ = std::max(search_put_off_, std::optional{search});
  return true;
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
  Traits pending = 0;
  for (std::size_t index = 0; index < before.size(); ++index) {
    const PageRange pages = before[index].pages;
    if (!before[index].is_private_anonymous || pages.end > kPageLimit ||
        !pages.clipped_to(memory_.area()).empty())
      continue;
    // Growth is watched and marked like the rest of its mapping, and stays so if it is split off.
    const bool is_ours = pager_.ranges().first_in(pages) || memory_.is_watched(pages.begin);
    if (!is_ours && (search == Search::kGrowth || !is_worth_adopting(before, index))) continue;
    pager_.ranges().for_each_gap(pages, [&](PageRange gap) {
      if (memory_.watch(gap) == 0) watched.emplace_back(index, gap);
      pending_.for_each(gap, [&](ManagedRange part) { pending |= part.traits; });
    });
  }
  if (watched.empty()) return void(must_put_off(search));
  if ((pending & trait::kOfMapping) != 0) drop_stale_traits();
  // Until it was watched, a mapping could be replaced unseen, by a shared one for instance.
  const std::vector<Vma> after = view_.read_vmas();
  if (must_put_off(search)) return;
  for (const auto& [index, gap] : watched) {
    // Watching it again covers a private mapping that has taken the old one's place.
    if (end_of_private_anonymous(after, gap) == gap.end && memory_.watch(gap) == 0) {
      adopt_found(before, index, gap);
    } else {
      memory_.unwatch(gap);
    }
  }
  mark_again();
}

void AddressSpace::adopt_found(std::span<const Vma> vmas, std::size_t index, PageRange gap) {
  const Vma& vma = vmas[index];
  // Marks join mappings whose advice differs, so only the range that it touches tells.
  const std::optional<ManagedRange> grown =
      pager_.ranges().first_in(vma.pages.clipped_to({gap.begin - 1, gap.end + 1}));
  const Traits traits =
      grown ? grown->traits & ~trait::kOfContents : vma.traits | (vma.is_main_stack ? trait::kStack : 0);
  pager_.adopt({gap, traits});
  if ((vma.wants_huge_pages && vma.resident_pages > 0) || view_.has_huge_page(gap))
    memory_.route().note_huge_pages();
  pending_.for_each(gap, [this](ManagedRange part) { pager_.change_traits(part.pages, part.traits, 0); });
  pending_.remove(gap);
  if (!grown && follows_guard(vmas, index))
    pager_.change_traits(gap.clipped_to({gap.end - kStackTopPages, gap.end}), trait::kKernelUse, 0);
  // Reservations can be vast, and are empty unless we are told otherwise. Others may map the zero page, which
  // does not count as resident, and is written to without a fault for us.
  const bool is_vast = vma.resident_pages && gap.size() > kMaxSearchedPages;
  note_present(gap, vma.is_accessible && !is_vast ? UINT64_MAX : vma.resident_pages.value_or(0));
}

// Memory that is not managed is unmapped with no event, and no memory is unlocked with one.
void AddressSpace::drop_stale_traits() {
  const std::vector<Vma> vmas = view_.read_vmas_in_full();
  if (!memory_.is_up_to_date()) return;
  Page after = 0;
  for (const Vma& vma : vmas) {
    const auto stale = static_cast<Traits>(trait::kOfMapping & ~vma.traits);
    pending_.remove({std::exchange(after, vma.pages.end), vma.pages.begin});
    pending_.change(vma.pages, 0, stale);
    if ((stale & trait::kLocked) != 0) pager_.change_traits(vma.pages, 0, trait::kLocked);
  }
}

void AddressSpace::check_locks(std::uint64_t locked_bytes) {
  if (!pager_.ranges().has_ever_had(trait::kLocked)) return;
  std::uint64_t believed = 0;
  pager_.ranges().for_each(kAllPages, [&](ManagedRange managed) {
    if ((managed.traits & trait::kLocked) != 0) believed += managed.pages.bytes();
  });
  if (believed > locked_bytes) drop_stale_traits();
}

void AddressSpace::follow_growth_to(Page page) {
  if (must_put_off(Search::kGrowth)) return let_locked_growth_fill(page);
  refusals_.clear();
  const std::optional<ManagedRange> above = pager_.ranges().first_in({page, kPageLimit});
  if (above && (above->traits & trait::kStack) != 0 &&
      above->pages.begin - page <= kLargestOrdinaryStackPages) {
    return pager_.adopt(
        {{page, above->pages.begin}, static_cast<Traits>(above->traits & ~trait::kOfContents)});
  }
  discover(Search::kGrowth);
}

// mremap fills the growth of a locked mapping before it reports the move, and no page can be installed until
// it has. So the kernel must do without us there. The lock has brought home the rest of the mapping.
void AddressSpace::let_locked_growth_fill(Page page) {
  const std::uint64_t refusals = ++refusals_[page];
  if (refusals < kLeastRefusals || !std::has_single_bit(refusals) ||
      proc_field(view_.read_status(), "VmLck:") == 0)
    return;
  for (const Vma& vma : view_.read_vmas_in_full()) {
    if (!vma.pages.contains(page) || !vma.is_filled_by_lock || pager_.ranges().first_in(vma.pages)) continue;
    watch_again();
    memory_.unwatch(unwatched_ = {page, vma.pages.end});
    refusals_.erase(page);
  }
}

void AddressSpace::watch_again() {
  if (!unwatched_.empty()) memory_.watch(std::exchange(unwatched_, {}));
}

}  // namespace farheap
