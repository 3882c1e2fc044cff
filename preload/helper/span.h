// Pages that are copied together: some of up to 64 adjacent ones, the first among them. The rest are gaps.
#pragma once

#include <bit>
#include <cstdint>

#include "core/paging/table/page.h"

namespace farheap::helper {

constexpr std::uint64_t first_bits(std::uint64_t count) {
  return count >= 64 ? UINT64_MAX : (std::uint64_t{1} << count) - 1;
}

struct Span {
  static constexpr Span of(PageRange run) { return {run.begin, first_bits(run.size())}; }

  // Whatever lies too far on is left out.
  constexpr void add(PageRange run) { pages |= first_bits(run.end - first) & ~first_bits(run.begin - first); }

  constexpr std::size_t size() const { return std::popcount(pages); }
  constexpr PageRange extent() const { return {first, first + std::bit_width(pages)}; }
  constexpr PageRange first_run() const { return {first, first + std::countr_one(pages)}; }
  constexpr Span before(std::uint64_t offset) const { return {first, pages & first_bits(offset)}; }

  constexpr Span first_pages(std::size_t count) const {
    std::uint64_t rest = pages;
    for (; count > 0; --count) rest &= rest - 1;
    return {first, pages & ~rest};
  }

  template <typename Visit>
  constexpr void for_each_run(Visit visit) const {
    for (std::uint64_t rest = pages; rest != 0;) {
      const int offset = std::countr_zero(rest);
      const int length = std::countr_one(rest >> offset);
      visit(PageRange{first + offset, first + offset + length});
      rest &= ~first_bits(offset + length);
    }
  }

  Page first = 0;
  std::uint64_t pages = 0;  // A bit for each.
};

}  // namespace farheap::helper
