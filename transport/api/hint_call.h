// The one call by which hints pass from libfarheap-api.so to the preloaded library. The two may come from
// different releases, so add only to the end of `Hint`, and give any other change a new symbol.
#pragma once

#include <cstddef>
#include <cstdint>

namespace farheap {

enum class Hint : std::uint32_t {
  kPrefetch,      // Unless noted, `address` and `size` are a range of bytes.
  kPrefetchList,  // An array of `size` addresses.
  kEvict,
  kPin,
  kUnpin,
  kIsAbsent,        // Returns 1 if any page of the range has been taken out.
  kReadStatistics,  // Fills a farheap_statistics of `size` bytes, and returns 1, if there is a pager.
};

}  // namespace farheap

// Any of the program's threads may call it. Returns 0 unless the hint says otherwise, or is unknown.
extern "C" int farheap_take_hint_v1(farheap::Hint hint, const void* address, std::size_t size);
