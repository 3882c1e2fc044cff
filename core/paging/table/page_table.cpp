#include "core/paging/table/page_table.h"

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
  const auto is_empty = [](const PageEntry& entry) { return entry.state == PageState::kEmpty; };
  for (Page page = next_leaf(range); page < range.end; page = next_leaf({leaf_end(page), range.end})) {
    std::unique_ptr<Leaf>& leaf = (*twig_of(page))[page / kLeafPages % kFanOut];
    if (!std::ranges::all_of(leaf->entries, is_empty)) continue;
    leaf.reset();
    bytes_ -= sizeof(Leaf);
  }
}

}  // namespace farheap
