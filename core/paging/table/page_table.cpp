#include "core/paging/table/page_table.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"

namespace farheap {

template <typename Node>
Node& PageTable::grown(std::unique_ptr<Node>& node) {
  if (node == nullptr) {
    node = std::make_unique<Node>();
    bytes_ += sizeof(Node);
  }
  return *node;
}

PageTable::PageTable(const PageTable& parent) : counts_(parent.counts_) {
  for (Page page = parent.next_leaf(kAllPages); page < kPageLimit;
       page = parent.next_leaf({leaf_end(page), kPageLimit})) {
    at(page);
    *leaf_of(page) = *parent.leaf_of(page);
  }
}

void PageTable::enter(PageEntry& entry, PageState state, std::uint32_t place) {
  --counts_[static_cast<std::size_t>(entry.state_)];
  ++counts_[static_cast<std::size_t>(state)];
  entry.state_ = state;
  entry.place_ = place;
}

void PageTable::begin_arrival(PageEntry& entry, BatchId batch) {
  CHECK(entry.is(PageState::kEmpty) || entry.is(PageState::kFar));
  enter(entry, PageState::kArriving, static_cast<std::uint32_t>(batch));
}

void PageTable::admit(PageEntry& entry, Residency residency, Tick now) {
  CHECK(!entry.is(PageState::kEmpty) && !entry.is(PageState::kFar));
  entry.residency_ = residency;
  enter(entry, PageState::kResident, static_cast<std::uint32_t>(now));
}

void PageTable::begin_take(PageEntry& entry) {
  CHECK(entry.is(PageState::kResident));
  enter(entry, PageState::kTaking, entry.place_);
}

void PageTable::hold_in_buffer(PageEntry& entry, FrameId frame, Fingerprint contents) {
  CHECK(entry.is(PageState::kTaking) && !entry.has_slot());
  entry.fingerprint_ = contents;
  enter(entry, PageState::kLeaving, static_cast<std::uint32_t>(frame));
}

void PageTable::finish_write(PageEntry& entry, Slot slot, Tick now) {
  CHECK(entry.is(PageState::kLeaving) && slot != Slot::kNone);
  entry.slot_ = slot;
  enter(entry, PageState::kFar, static_cast<std::uint32_t>(now));
}

void PageTable::mark_far(PageEntry& entry, Tick departed_at) {
  CHECK((entry.is(PageState::kTaking) || entry.is(PageState::kArriving)) && entry.has_slot());
  enter(entry, PageState::kFar, static_cast<std::uint32_t>(departed_at));
}

Slot PageTable::mark_empty(PageEntry& entry, Tick now) {
  enter(entry, PageState::kEmpty, static_cast<std::uint32_t>(now));
  return std::exchange(entry.slot_, Slot::kNone);
}

Slot PageTable::drop_copy(PageEntry& entry) {
  CHECK(entry.is(PageState::kResident) || entry.is(PageState::kTaking));
  return std::exchange(entry.slot_, Slot::kNone);
}

void PageTable::move(PageEntry& from, PageEntry& to) {
  CHECK(to.is(PageState::kEmpty) && !from.is(PageState::kTaking) && !from.is(PageState::kArriving));
  to = std::exchange(from, PageEntry());
}

PageEntry& PageTable::at(Page page) {
  if (PageEntry* entry = find(page)) return *entry;
  CHECK(page < kPageLimit);
  Branch& branch = grown(root_[page / kBranchPages]);
  Twig& twig = grown(branch[page / kTwigPages % kFanOut]);
  return grown(twig[page / kLeafPages % kFanOut]).entries[page % kLeafPages];
}

Page PageTable::next_leaf(PageRange range) const {
  for (Page page = range.begin; page < std::min(range.end, kPageLimit);) {
    if (leaf_of(page) != nullptr) return page;
    if (root_[page / kBranchPages] == nullptr) {
      page = round_up(page + 1, kBranchPages);
    } else {
      page = round_up(page + 1, twig_of(page) == nullptr ? kTwigPages : kLeafPages);
    }
  }
  return range.end;
}

void PageTable::prune(PageRange range) {
  const auto is_empty = [](const PageEntry& entry) { return entry.is(PageState::kEmpty); };
  for (Page page = next_leaf(range); page < range.end; page = next_leaf({leaf_end(page), range.end})) {
    std::unique_ptr<Twig>& twig = (*root_[page / kBranchPages])[page / kTwigPages % kFanOut];
    std::unique_ptr<Leaf>& leaf = (*twig)[page / kLeafPages % kFanOut];
    if (!std::ranges::all_of(leaf->entries, is_empty)) continue;
    leaf.reset();
    bytes_ -= sizeof(Leaf);
    if (std::ranges::any_of(*twig, [](const auto& other) { return other != nullptr; })) continue;
    twig.reset();
    bytes_ -= sizeof(Twig);
  }
}

}  // namespace farheap
