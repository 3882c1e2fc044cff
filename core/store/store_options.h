// How a Store is set up. Constant once it is made.
#pragma once

#include <cstdint>

#include "core/base/units.h"

namespace farheap {

inline constexpr unsigned kMaxRedundancy = 3;

struct StoreOptions {
  unsigned redundancy = 1;
  std::uint64_t remote_max_bytes = 0;  // For each process, copies included. Zero for no limit.
  bool strict = false;
  Duration timeout = std::chrono::seconds{60};
  std::uint32_t record_bytes = kPageBytes;  // What a page takes on a node: more when it is sealed.
  std::uint32_t first_slab_pages = 512;     // Also the least that is kept in reserve.
  std::uint64_t seed = 0;                   // Keeps clients from all starting on the same node.

  std::uint64_t slab_bytes(std::uint32_t pages) const {
    return round_up(std::uint64_t{pages} * record_bytes, kPageBytes);
  }
};

}  // namespace farheap
