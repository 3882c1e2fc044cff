#include "core/paging/region_map.h"

namespace farheap {

std::optional<Region> RegionMap::first_in(PageRange range) const {
  if (range.empty()) return std::nullopt;
  const auto found = by_end_.upper_bound(range.begin);
  if (found == by_end_.end() || found->second.pages.begin >= range.end) return std::nullopt;
  return found->second;
}

void RegionMap::add(Region region) {
  if (region.pages.empty()) return;
  remove(region.pages);
  for (const Page neighbour : {region.pages.begin - 1, region.pages.end}) {
    const std::optional<Region> other = find(neighbour);
    if (!other || other->traits != region.traits) continue;
    erase(*other);
    region.pages = {std::min(region.pages.begin, other->pages.begin),
                    std::max(region.pages.end, other->pages.end)};
  }
  insert(region);
}

void RegionMap::remove(PageRange range) {
  while (const std::optional<Region> region = first_in(range)) {
    erase(*region);
    insert({{region->pages.begin, range.begin}, region->traits});
    insert({{range.end, region->pages.end}, region->traits});
  }
}

void RegionMap::copy(PageRange from, Page to) {
  for_each(from, [&](Region part) {
    add({{part.pages.begin - from.begin + to, part.pages.end - from.begin + to}, part.traits});
  });
}

void RegionMap::change(PageRange range, Traits set, Traits clear) {
  for_each(range, [&](Region part) {
    const auto traits = static_cast<Traits>((part.traits & ~clear) | set);
    if (traits != part.traits) add({part.pages, traits});
  });
}

void RegionMap::insert(Region region) {
  if (region.pages.empty()) return;
  by_end_.emplace(region.pages.end, region);
  if ((region.traits & trait::kWritable) != 0) writable_pages_ += region.pages.size();
}

void RegionMap::erase(Region region) {
  by_end_.erase(region.pages.end);
  if ((region.traits & trait::kWritable) != 0) writable_pages_ -= region.pages.size();
}

}  // namespace farheap
