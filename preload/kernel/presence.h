// Which pages are in memory, asked without touching them. Any thread.
#pragma once

#include <sys/mman.h>

#include <array>

#include "preload/guest/raw.h"

namespace farheap {

inline bool is_present(Page page) {
  unsigned char state = 0;
  return raw::call(SYS_mincore, page << kPageShift, kPageBytes, &state) == 0 && (state & 1) != 0;
}

// Whether any of the range is locked, which is all that this call finds out about anonymous memory.
inline bool is_locked(PageRange range) {
  return raw::call(SYS_msync, range.address(), range.bytes(), MS_INVALIDATE) == -EBUSY;
}

// Calls `visit(run)` for each run of present pages. A page in the kernel's swap counts as absent.
template <typename Visit>
void for_each_present(PageRange range, Visit visit) {
  std::array<unsigned char, 1024> states;
  for (; !range.empty(); range.begin += states.size()) {
    const PageRange part = range.clipped_to({range.begin, range.begin + states.size()});
    if (raw::call(SYS_mincore, part.address(), part.bytes(), states.data()) != 0) continue;
    for (std::size_t begin = 0, end = 0; begin < part.size(); begin = end + 1) {
      for (end = begin; end < part.size() && (states[end] & 1) != 0;) ++end;
      if (end > begin) visit(PageRange{part.begin + begin, part.begin + end});
    }
  }
}

// The present pages at the start of `range`.
inline PageRange present_prefix(PageRange range) {
  PageRange prefix{range.begin, range.begin};
  for_each_present(range, [&](PageRange run) {
    if (run.begin == prefix.end) prefix.end = run.end;
  });
  return prefix;
}

}  // namespace farheap
