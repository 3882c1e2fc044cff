#include "preload/space/managed_filter.h"

#include <array>
#include <atomic>

namespace farheap::managed_filter {
namespace {

// One bit for each granule, in leaves that are made on demand and never freed. Relaxed is enough for the
// bits: a thread can ask about a mapping only after the call that made it has returned.
constexpr Page kGranulePages = 64;
constexpr std::uint64_t kWordBits = 64;
constexpr std::uint64_t kLeafWords = 512;
constexpr std::uint64_t kLeafBits = kWordBits * kLeafWords;

using Word = std::atomic<std::uint64_t>;
using Leaf = std::array<Word, kLeafWords>;

constinit std::array<std::atomic<Leaf*>, kPageLimit / kGranulePages / kLeafBits> leaves{};

// Calls `visit(word, mask)` for the granules that `range` touches, until it returns true.
template <typename Visit>
bool any_word(PageRange range, bool grow, Visit visit) {
  range = range.clipped_to(kAllPages);
  if (range.empty()) return false;
  const std::uint64_t end = (range.end - 1) / kGranulePages + 1;
  for (std::uint64_t bit = range.begin / kGranulePages; bit < end;) {
    std::atomic<Leaf*>& slot = leaves[bit / kLeafBits];
    if (grow && slot.load(std::memory_order_relaxed) == nullptr) {
      slot.store(new Leaf{}, std::memory_order_release);  // Publishes its zeros to the acquire below.
    }
    Leaf* leaf = slot.load(std::memory_order_acquire);
    const std::uint64_t next = std::min(end, round_up(bit + 1, leaf != nullptr ? kWordBits : kLeafBits));
    if (leaf != nullptr) {
      const std::uint64_t mask = ~std::uint64_t{0} >> (kWordBits - (next - bit)) << bit % kWordBits;
      if (visit((*leaf)[bit / kWordBits % kLeafWords], mask)) return true;
    }
    bit = next;
  }
  return false;
}

PageRange granule_of(Page page) {
  return {round_down(page, kGranulePages), round_up(page + 1, kGranulePages)};
}

}  // namespace

bool may_overlap(PageRange range) {
  return any_word(range, false, [](Word& word, std::uint64_t mask) {
    return (word.load(std::memory_order_relaxed) & mask) != 0;
  });
}

void mark(PageRange range) {
  any_word(range, true, [](Word& word, std::uint64_t mask) {
    word.fetch_or(mask, std::memory_order_relaxed);
    return false;
  });
}

void unmark(PageRange range, const RangeMap& remaining) {
  if (range.empty()) return;
  const PageRange first = granule_of(range.begin);
  const PageRange last = granule_of(range.end - 1);
  if (remaining.first_in(first)) range.begin = first.end;
  if (remaining.first_in(last)) range.end = last.begin;
  any_word(range, false, [](Word& word, std::uint64_t mask) {
    word.fetch_and(~mask, std::memory_order_relaxed);
    return false;
  });
}

}  // namespace farheap::managed_filter
