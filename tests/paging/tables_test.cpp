// The page table, the range map and the fingerprint.
#include <criterion/criterion.h>

#include <vector>

#include "core/base/fingerprint.h"
#include "core/base/random.h"
#include "core/paging/table/page_table.h"
#include "core/paging/table/range_map.h"

using namespace farheap;

TestSuite(tables, .timeout = 30);

Test(tables, a_dense_heap_costs_under_half_a_percent_and_is_given_back) {
  PageTable table;
  const PageRange heap = PageRange::covering(0x7f0000123000, kGiB);
  for (Page page = heap.begin; page < heap.end; ++page) table.at(page).state = PageState::kFar;
  cr_assert_lt(table.bytes(), kGiB / 200);
  table.for_each(heap, [](Page, PageEntry& entry) { entry = PageEntry(); });
  table.prune(heap);
  cr_assert_lt(table.bytes(), 32 * kKiB);
}

Test(tables, a_walk_finds_scattered_pages_in_order) {
  PageTable table;
  const std::vector<Page> pages = {0, 255, 256, Page{1} << 17, Page{1} << 30, kPageLimit - 1};
  for (const Page page : pages) table.at(page).state = PageState::kFar;
  table.prune(kAllPages);
  std::vector<Page> found;
  table.for_each(kAllPages, [&](Page page, PageEntry&) { found.push_back(page); });
  cr_assert(found == pages);
}

Test(tables, regions_agree_with_a_list_of_pages) {
  constexpr int kUnmanaged = -1;
  Random random{1};
  RangeMap ranges;
  std::vector<int> model(200, kUnmanaged);
  for (int step = 0; step < 5000; ++step) {
    const Page begin = random.below(model.size());
    const PageRange range{begin, std::min<Page>(begin + random.below(40), model.size())};
    const auto traits = static_cast<Traits>(random.below(4));
    const std::uint64_t action = random.below(3);
    if (action == 0) ranges.add({range, traits});
    if (action == 1) ranges.remove(range);
    if (action == 2) ranges.change(range, traits, trait::kLocked);
    for (Page page = range.begin; page < range.end; ++page) {
      const int changed = model[page] == kUnmanaged ? kUnmanaged : (model[page] & ~trait::kLocked) | traits;
      model[page] = std::array<int, 3>{traits, kUnmanaged, changed}[action];
    }
    std::size_t runs = 0;
    std::size_t writable = 0;
    bool agrees = true;
    for (Page page = 0; page < model.size(); ++page) {
      const std::optional<ManagedRange> managed = ranges.find(page);
      agrees &= (managed ? managed->traits : kUnmanaged) == model[page];
      runs += managed && (page == 0 || model[page - 1] != model[page]) ? 1 : 0;
      writable += managed && (managed->traits & trait::kWritable) != 0 ? 1 : 0;
    }
    cr_assert(agrees && ranges.count() == runs && ranges.writable_pages() == writable, "step %d", step);
  }
}

Test(tables, every_bit_of_a_page_counts) {
  Random random{2};
  FingerprintKey key{};
  for (std::uint64_t& word : key.words) word = random.next();
  for (__uint128_t& word : key.fold) word = __uint128_t{random.next()} << 64 | random.next();
  std::vector<std::byte> page(kPageBytes);
  const Fingerprint of_zeros = fingerprint_of(key, page.data());
  cr_assert(is_zero_page(page.data()));
  std::size_t missed = 0;
  for (std::size_t bit = 0; bit < 8 * kPageBytes; ++bit) {
    page[bit / 8] = std::byte{1} << bit % 8;
    missed += is_zero_page(page.data()) || fingerprint_of(key, page.data()) == of_zeros ? 1 : 0;
    page[bit / 8] = {};
  }
  cr_assert_eq(missed, 0);
}
