// Pages of the program's address space.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/units.h"

namespace farheap {

// An address divided by the page size.
using Page = std::uint64_t;

// Memory above 48 bits of address is never paged.
inline constexpr Page kPageLimit = Page{1} << (48 - kPageShift);

struct PageRange {
  Page begin = 0;
  Page end = 0;

  static constexpr PageRange single(Page page) { return {page, page + 1}; }
  // The pages that hold any of these bytes.
  static constexpr PageRange covering(std::uintptr_t address, std::uint64_t bytes) {
    return {address >> kPageShift, round_up(address + bytes, kPageBytes) >> kPageShift};
  }

  constexpr std::uint64_t size() const { return empty() ? 0 : end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(Page page) const { return begin <= page && page < end; }
  constexpr PageRange clipped_to(PageRange other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  constexpr std::uintptr_t address() const { return begin << kPageShift; }
  constexpr std::uint64_t bytes() const { return size() << kPageShift; }

  constexpr bool operator==(const PageRange&) const = default;
};

inline constexpr PageRange kAllPages{0, kPageLimit};

}  // namespace farheap
