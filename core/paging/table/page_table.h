// Where each page is: a radix tree that costs 16.5 bytes a page, and the only code that changes a page's
// state. For the pager's thread.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "core/paging/table/page.h"
#include "core/paging/table/page_entry.h"
#include "core/paging/table/tile.h"

namespace farheap {

class PageTable {
 public:
  PageTable() = default;
  // For fork. The caller takes a reference to each slot.
  PageTable(const PageTable& parent);

  // The state machine. Each transition checks the state that it starts from.
  void begin_arrival(PageEntry& entry, BatchId batch);
  void admit(PageEntry& entry, Residency residency, Tick now);
  void begin_take(PageEntry& entry);
  void hold_in_buffer(PageEntry& entry, FrameId frame, Fingerprint contents);
  void finish_write(PageEntry& entry, Slot slot, Tick now);
  // For a page whose slot is right: it was taken out unchanged, or its read came to nothing.
  void mark_far(PageEntry& entry, Tick departed_at);
  // These two hand back the page's reference to its slot, or Slot::kNone.
  [[nodiscard]] Slot mark_empty(PageEntry& entry, Tick now = {});
  [[nodiscard]] static Slot drop_copy(PageEntry& entry);
  // `to` is empty, and `from` becomes so.
  static void move(PageEntry& from, PageEntry& to);

  // Of any state but kEmpty.
  std::uint64_t count(PageState state) const { return counts_[static_cast<std::size_t>(state)]; }

  // Both are null where every page nearby is empty. The entries of a tile are adjacent.
  PageEntry* find(Page page) const;
  Tile* tile_of(Page page) const;
  PageEntry& at(Page page);
  PageState state_of(Page page) const {
    const PageEntry* entry = find(page);
    return entry != nullptr ? entry->state() : PageState::kEmpty;
  }

  bool is_absent(Page page) const {
    const PageState state = state_of(page);
    return state != PageState::kResident && state != PageState::kTaking;
  }

  // Calls `visit(page, entry)` for each page of `range` that is not empty, in order. It takes time in
  // proportion to those pages, not to the range.
  template <typename Visit>
  void for_each(PageRange range, Visit visit) const {
    for (Page page = next_leaf(range); page < range.end; page = next_leaf({page, range.end})) {
      Leaf& leaf = *leaf_of(page);
      for (const Page end = std::min(range.end, leaf_end(page)); page < end; ++page) {
        PageEntry& entry = leaf.entries[page % kLeafPages];
        if (!entry.is(PageState::kEmpty)) visit(page, entry);
      }
    }
  }

  // The first page of `range` that is not empty and `matches(entry)`, or its end.
  template <typename Matches>
  Page find_first(PageRange range, Matches matches) const {
    for (Page page = next_leaf(range); page < range.end; page = next_leaf({page, range.end})) {
      const Leaf& leaf = *leaf_of(page);
      for (const Page end = std::min(range.end, leaf_end(page)); page < end; ++page) {
        const PageEntry& entry = leaf.entries[page % kLeafPages];
        if (!entry.is(PageState::kEmpty) && matches(entry)) return page;
      }
    }
    return range.end;
  }

  // Frees the parts of the tree around `range` that hold only empty pages.
  void prune(PageRange range);

  std::uint64_t bytes() const { return bytes_; }

 private:
  static constexpr Page kLeafPages = 256;
  static constexpr Page kFanOut = 512;
  static constexpr Page kTwigPages = kLeafPages * kFanOut;
  static constexpr Page kBranchPages = kTwigPages * kFanOut;

  struct Leaf {
    std::array<PageEntry, kLeafPages> entries;
    std::array<Tile, kLeafPages / Tile::kPages> tiles;
  };
  using Twig = std::array<std::unique_ptr<Leaf>, kFanOut>;
  using Branch = std::array<std::unique_ptr<Twig>, kFanOut>;

  static Page leaf_end(Page page) { return round_up(page + 1, kLeafPages); }
  Twig* twig_of(Page page) const;
  Leaf* leaf_of(Page page) const;
  // The first page of `range` that has a leaf, or its end.
  Page next_leaf(PageRange range) const;
  void enter(PageEntry& entry, PageState state, std::uint32_t place);
  template <typename Node>
  Node& grown(std::unique_ptr<Node>& node);

  std::array<std::unique_ptr<Branch>, kPageLimit / kBranchPages> root_;
  std::array<std::uint64_t, static_cast<std::size_t>(PageState::kArriving) + 1> counts_{};
  std::uint64_t bytes_ = 0;
};

inline PageTable::Twig* PageTable::twig_of(Page page) const {
  const Branch* branch = page < kPageLimit ? root_[page / kBranchPages].get() : nullptr;
  return branch != nullptr ? (*branch)[page / kTwigPages % kFanOut].get() : nullptr;
}

inline PageTable::Leaf* PageTable::leaf_of(Page page) const {
  const Twig* twig = twig_of(page);
  return twig != nullptr ? (*twig)[page / kLeafPages % kFanOut].get() : nullptr;
}

inline PageEntry* PageTable::find(Page page) const {
  Leaf* leaf = leaf_of(page);
  return leaf != nullptr ? &leaf->entries[page % kLeafPages] : nullptr;
}

inline Tile* PageTable::tile_of(Page page) const {
  Leaf* leaf = leaf_of(page);
  return leaf != nullptr ? &leaf->tiles[page % kLeafPages / Tile::kPages] : nullptr;
}

}  // namespace farheap
