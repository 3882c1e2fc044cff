// Tells a wrapper, with no lock and no round trip, that a range is none of our business. Any thread may
// ask; the keeper of the address space updates it.
#pragma once

#include "core/paging/table/range_map.h"

namespace farheap::managed_filter {

// Never false for a managed page. True also for pages within 256 KiB of one.
bool may_overlap(PageRange range);

// After `range` has become managed, or has ceased to be.
void mark(PageRange range);
void unmark(PageRange range, const RangeMap& remaining);

}  // namespace farheap::managed_filter
