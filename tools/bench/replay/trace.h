// A trace is a file of these, in the order in which they happened.
#pragma once

#include <cstdint>

namespace farheap::bench {

struct TraceEvent {
  static constexpr std::uint64_t kMaxFreedPages = (1U << 28) - 1;

  std::uint64_t page : 36 = 0;
  std::uint64_t freed_pages : 28 = 0;  // Zero for an access. Otherwise so many from `page` on were given up.
};

}  // namespace farheap::bench
