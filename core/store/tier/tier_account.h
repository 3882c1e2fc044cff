// How the compressed tier stays inside the budget. Each pager offers part of its limit, the tier keeps within
// the sum of those, and what it uses is charged to them in proportion. For the thread that drives the store.
#pragma once

#include <cstdint>

#include "core/store/tier/return_distances.h"

namespace farheap {

struct TierAccount {
  // `mine` out of `all` of `bytes`.
  static std::uint64_t part_of(std::uint64_t bytes, std::uint64_t mine, std::uint64_t all) {
    return mine == 0 || all == 0 ? 0 : static_cast<std::uint64_t>(__uint128_t{bytes} * mine / all);
  }

  std::uint64_t offered_bytes = 0;
  // What the job's caps have room for, whatever is offered. Evicting a page that fork has shared frees
  // nothing, and yet would add to the tier.
  std::uint64_t ceiling_bytes = UINT64_MAX;
  ReturnDistances distances;  // In the evictions of all who offer.

  // The store keeps the rest.
  float wanted_share = 0;  // Of each limit.
  std::uint64_t used_bytes = 0;
  std::uint64_t table_bytes = 0;  // These are charged by references, as are the last two.
  std::uint64_t references = 0;   // To compressed pages, in the tier or beyond it.
  std::uint64_t node_bytes = 0;   // What those beyond it take.
  std::uint64_t disk_bytes = 0;
};

}  // namespace farheap
