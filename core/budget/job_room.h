// How many more pages a job may bring in before its budget is looked at again. Its pagers all draw on it, so
// that none grows into its share before another has given that up. For the pager's thread.
#pragma once

#include <cstdint>

namespace farheap {

struct JobRoom {
  static constexpr std::int64_t kBoundless = INT64_MAX / 2;

  std::int64_t free_pages = kBoundless;
  // The room could not take a copy of all that forks have shared. A shared page is freed only when the last
  // process evicts it, and the others take memory to do so. Then only a new plan gives room.
  bool is_shared = false;
};

}  // namespace farheap
