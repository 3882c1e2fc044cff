// Where each page is: a radix tree that costs 16.5 bytes a page. For the pager's thread.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "core/base/fingerprint.h"
#include "core/paging/table/page.h"
#include "core/paging/table/tile.h"
#include "core/store/page_store.h"

namespace farheap {

enum class PageState : std::uint8_t {
  kEmpty,     // Absent, and all zeros.
  kResident,  // Present. If it has a slot, that holds what `fingerprint` describes.
  kFar,       // Absent, and in its slot.
  kArriving,  // In a batch that is being read or installed.
  kLeaving,  // Absent, and in a tray until it proves unchanged or is written. It may still have its old slot.
};

// On what terms a resident page stays.
enum class Residency : std::uint8_t {
  kOrdinary,
  kCold,   // The program said that it is done with it.
  kStuck,  // Could not be taken out. Lies outside the limit, and is tried again now and then.
  kKept,   // In a range that must stay local. Lies outside the limit.
};

struct PageEntry {
  static constexpr std::uint32_t kStampMask = (1U << 19) - 1;

  Fingerprint fingerprint{};
  Slot slot = Slot::kNone;
  std::uint8_t kind = 0;  // What `Replacement` knew of it when it last came or went.
  PageState state : 3 = PageState::kEmpty;
  Residency residency : 2 = Residency::kOrdinary;
  // When it last came or went. In transit: its batch, or its place in a tray.
  std::uint32_t stamp : 19 = 0;
};
static_assert(sizeof(PageEntry) == 16);

class PageTable {
 public:
  // Both are null where every page nearby is empty. The entries of a tile are adjacent.
  PageEntry* find(Page page) const;
  Tile* tile_of(Page page) const;
  PageEntry& at(Page page);
  PageState state_of(Page page) const {
    const PageEntry* entry = find(page);
    return entry != nullptr ? entry->state : PageState::kEmpty;
  }

  // Calls `visit(page, entry)` for each page of `range` that is not empty, in order. It takes time in
  // proportion to those pages, not to the range.
  template <typename Visit>
  void for_each(PageRange range, Visit visit) {
    for (Page page = next_leaf(range); page < range.end; page = next_leaf({page, range.end})) {
      Leaf& leaf = *leaf_of(page);
      for (const Page end = std::min(range.end, leaf_end(page)); page < end; ++page) {
        PageEntry& entry = leaf.entries[page % kLeafPages];
        if (entry.state != PageState::kEmpty) visit(page, entry);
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
        if (entry.state != PageState::kEmpty && matches(entry)) return page;
      }
    }
    return range.end;
  }

  // Frees the leaves around `range` that hold only empty pages.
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
  template <typename Node>
  Node& grown(std::unique_ptr<Node>& node);

  std::array<std::unique_ptr<Branch>, kPageLimit / kBranchPages> root_;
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
