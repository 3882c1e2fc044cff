#include "core/paging/table/range_map.h"

namespace farheap {

std::optional<ManagedRange> RangeMap::first_in(PageRange range) const {
  if (range.empty()) return std::nullopt;
  const auto found = by_end_.upper_bound(range.begin);
  if (found == by_end_.end() || found->second.pages.begin >= range.end) return std::nullopt;
  return found->second;
}

void RangeMap::add(ManagedRange managed) {
  if (managed.pages.empty()) return;
  ever_had_ |= managed.traits;
  remove(managed.pages);
  for (const Page neighbour : {managed.pages.begin - 1, managed.pages.end}) {
    const std::optional<ManagedRange> other = find(neighbour);
    if (!other || other->traits != managed.traits) continue;
    by_end_.erase(other->pages.end);
    managed.pages = {std::min(managed.pages.begin, other->pages.begin),
                     std::max(managed.pages.end, other->pages.end)};
  }
  insert(managed);
}

void RangeMap::remove(PageRange range) {
  while (const std::optional<ManagedRange> managed = first_in(range)) {
    by_end_.erase(managed->pages.end);
    insert({{managed->pages.begin, range.begin}, managed->traits});
    insert({{range.end, managed->pages.end}, managed->traits});
  }
}

void RangeMap::copy(PageRange from, Page to) {
  for_each(from, [&](ManagedRange part) {
    add({{part.pages.begin - from.begin + to, part.pages.end - from.begin + to}, part.traits});
  });
}

void RangeMap::change(PageRange range, Traits set, Traits clear) {
  for_each(range, [&](ManagedRange part) {
    const auto traits = static_cast<Traits>((part.traits & ~clear) | set);
    if (traits != part.traits) add({part.pages, traits});
  });
}

void RangeMap::insert(ManagedRange managed) {
  if (!managed.pages.empty()) by_end_.emplace(managed.pages.end, managed);
}

}  // namespace farheap
