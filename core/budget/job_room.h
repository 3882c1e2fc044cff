// How many more pages a job may bring in before its budget is looked at again. Its pagers all draw on it, so
// that none grows into its share before another has given that up. For the pager's thread.
#pragma once

#include <cstdint>

namespace farheap {

struct JobRoom {
  static constexpr std::int64_t kBoundless = INT64_MAX / 2;

  std::int64_t free_pages = kBoundless;
};

}  // namespace farheap
