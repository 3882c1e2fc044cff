// A set of pages that gives them back in runs, going round the address space.
#pragma once

#include <bit>
#include <cstdint>
#include <map>

#include "core/paging/table/tile.h"

namespace farheap {

class PageSet {
 public:
  void add(Page page) { tiles_[page / Tile::kPages] |= Tile::bit_of(page); }

  void remove(Page page) {
    const auto tile = tiles_.find(page / Tile::kPages);
    if ((tile->second &= ~Tile::bit_of(page)) == 0) tiles_.erase(tile);
  }

  // At most `max_pages` adjacent members: the first after the last run, or else the lowest.
  PageRange next_run(std::uint64_t max_pages) {
    if (tiles_.empty()) return {};
    PageRange run{first_from(hand_), 0};
    for (run.end = run.begin; run.size() < max_pages && contains(run.end);) ++run.end;
    hand_ = run.end;
    return run;
  }

  std::uint64_t bytes() const { return tiles_.size() * kNodeBytes; }

 private:
  static constexpr std::uint64_t kNodeBytes = 64;

  bool contains(Page page) const {
    const auto tile = tiles_.find(page / Tile::kPages);
    return tile != tiles_.end() && (tile->second & Tile::bit_of(page)) != 0;
  }

  Page first_from(Page page) const {
    auto tile = tiles_.lower_bound(page / Tile::kPages);
    if (tile != tiles_.end() && tile->first == page / Tile::kPages) {
      if (const std::uint64_t rest = tile->second >> page % Tile::kPages)
        return page + std::countr_zero(rest);
      ++tile;
    }
    if (tile == tiles_.end()) tile = tiles_.begin();
    return tile->first * Tile::kPages + std::countr_zero(tile->second);
  }

  std::map<Page, std::uint64_t> tiles_;
  Page hand_ = 0;
};

}  // namespace farheap
