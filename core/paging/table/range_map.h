// The ranges of address space that farheap manages, and what is known of each. One thread at a time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "core/paging/table/page.h"

namespace farheap {

using Traits = std::uint16_t;

namespace trait {
inline constexpr Traits kStack = 1 << 0;      // Grows downwards unannounced.
inline constexpr Traits kLocked = 1 << 1;     // By mlock.
inline constexpr Traits kPinned = 1 << 2;     // By a hint.
inline constexpr Traits kKernelUse = 1 << 3;  // Holds something that is used where no fault can be served.
inline constexpr Traits kWipeOnFork = 1 << 4;
inline constexpr Traits kDontFork = 1 << 5;
inline constexpr Traits kSequential = 1 << 6;
inline constexpr Traits kRandom = 1 << 7;
inline constexpr Traits kBeingPinned = 1 << 8;  // By a call that registers it with a device or a ring.
// These belong to some pages, and not to what their mapping grows by.
inline constexpr Traits kOfContents = kPinned | kKernelUse | kBeingPinned;
// The kernel keeps these for a mapping.
inline constexpr Traits kOfMapping = kLocked | kWipeOnFork | kDontFork | kSequential | kRandom;
inline constexpr Traits kNotInherited = kLocked | kBeingPinned;  // By a fork child.
inline constexpr Traits kKeptLocal = kLocked | kOfContents;
}  // namespace trait

struct ManagedRange {
  PageRange pages;
  Traits traits = 0;
};

// Neighbours with equal traits are always one range.
class RangeMap {
 public:
  // Replaces whatever was there.
  void add(ManagedRange managed);
  void remove(PageRange range);
  // Repeats the ranges of `from` at `to`. The two do not overlap.
  void copy(PageRange from, Page to);
  // Changes only the parts of `range` that are managed.
  void change(PageRange range, Traits set, Traits clear);

  std::optional<ManagedRange> find(Page page) const { return first_in({page, page + 1}); }
  // The whole of the first range that overlaps `range`.
  std::optional<ManagedRange> first_in(PageRange range) const;

  // Calls `visit(range)` for each managed part of `range`, in order. It may change the map.
  template <typename Visit>
  void for_each(PageRange range, Visit visit) const {
    while (const std::optional<ManagedRange> managed = first_in(range)) {
      visit(ManagedRange{managed->pages.clipped_to(range), managed->traits});
      range.begin = managed->pages.end;
    }
  }

  // Calls `visit(gap)` for each part of `range` that is not managed, in order. It may change the map there.
  template <typename Visit>
  void for_each_gap(PageRange range, Visit visit) const {
    while (!range.empty()) {
      const PageRange next = first_in(range).value_or(ManagedRange{{range.end, range.end}}).pages;
      if (range.begin < next.begin) visit(PageRange{range.begin, next.begin});
      range.begin = next.end;
    }
  }

  std::size_t count() const { return by_end_.size(); }
  bool has_ever_had(Traits traits) const { return (ever_had_ & traits) != 0; }

 private:
  void insert(ManagedRange managed);

  std::map<Page, ManagedRange> by_end_;
  Traits ever_had_ = 0;
};

}  // namespace farheap
