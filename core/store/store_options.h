// How a Store is set up. Constant once it is made.
#pragma once

#include <cstdint>

#include "core/base/units.h"

namespace farheap {

inline constexpr unsigned kMaxRedundancy = 3;

constexpr std::uint64_t area_bytes(std::uint32_t pages, std::uint32_t record_bytes) {
  return round_up(std::uint64_t{pages} * record_bytes, kPageBytes);
}

struct StoreOptions {
  unsigned redundancy = 1;
  std::uint64_t remote_max_bytes = 0;  // For each process, copies included. Zero for no limit.
  bool strict = false;
  Duration timeout = std::chrono::seconds{60};
  std::uint32_t record_bytes = kPageBytes;  // What a page may take on a node not yet reached.
  std::uint32_t first_slab_pages = 512;     // Also the least that is kept in reserve.
  std::uint64_t seed = 0;                   // Keeps clients from all starting on the same node.

  // The most that a slab takes on a node.
  std::uint64_t slab_bytes(std::uint32_t pages) const { return area_bytes(pages, record_bytes); }
};

}  // namespace farheap
