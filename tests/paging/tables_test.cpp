// The page table, the range map and the fingerprint.
#include <criterion/criterion.h>

#include <csetjmp>
#include <vector>

#include "core/base/fingerprint.h"
#include "core/base/random.h"
#include "core/paging/table/page_table.h"
#include "core/paging/table/range_map.h"
#include "tests/paging/cache.h"

using namespace farheap;

TestSuite(tables, .timeout = 30);

namespace {

using Transition = void (*)(PageTable&, PageEntry&);

// Takes an empty page along its usual way, as far as `state`.
void lead_to(PageState state, PageTable& table, PageEntry& entry) {
  if (!entry.is(state)) table.begin_arrival(entry, BatchId{});
  if (!entry.is(state)) table.admit(entry, Residency::kOrdinary, Tick{});
  if (!entry.is(state)) table.begin_take(entry);
  if (!entry.is(state)) table.hold_in_buffer(entry, FrameId{}, Fingerprint{});
  if (!entry.is(state)) table.finish_write(entry, Slot{1}, Tick{});
}

bool is_caught(Transition transition, PageTable& table, PageEntry& entry) {
  static std::jmp_buf on_fatal;
  set_log_sink({.write = [](std::string_view) {}, .end_process = [] { std::longjmp(on_fatal, 1); }});
  if (setjmp(on_fatal) != 0) return true;
  transition(table, entry);
  return false;
}

// The states from which a transition passes its check, for a page that has a slot only while it is far.
std::vector<PageState> allowed_from(Transition transition) {
  using enum PageState;
  std::vector<PageState> states;
  for (const PageState state : {kEmpty, kResident, kTaking, kLeaving, kFar, kArriving}) {
    PageTable table;
    lead_to(state, table, table.at(0));
    if (!is_caught(transition, table, table.at(0))) states.push_back(state);
  }
  return states;
}

}  // namespace

Test(tables, illegal_transitions_are_caught) {
  using enum PageState;
  const std::vector<std::pair<Transition, std::vector<PageState>>> rules = {
      {[](PageTable& table, PageEntry& entry) { table.begin_arrival(entry, {}); }, {kEmpty, kFar}},
      {[](PageTable& table, PageEntry& entry) { table.admit(entry, {}, {}); },
       {kResident, kTaking, kLeaving, kArriving}},
      {[](PageTable& table, PageEntry& entry) { table.begin_take(entry); }, {kResident}},
      {[](PageTable& table, PageEntry& entry) { table.hold_in_buffer(entry, {}, {}); }, {kTaking}},
      {[](PageTable& table, PageEntry& entry) { table.finish_write(entry, Slot{1}, {}); }, {kLeaving}},
      {[](PageTable& table, PageEntry& entry) { table.finish_write(entry, Slot::kNone, {}); }, {}},
      {[](PageTable& table, PageEntry& entry) { table.mark_far(entry, {}); }, {}},
      {[](PageTable&, PageEntry& entry) { std::ignore = PageTable::drop_copy(entry); }, {kResident, kTaking}},
      {[](PageTable& table, PageEntry& entry) { PageTable::move(entry, table.at(1)); },
       {kEmpty, kResident, kLeaving, kFar}},
      {[](PageTable& table, PageEntry& entry) { PageTable::move(table.at(1), entry); }, {kEmpty}},
  };
  for (std::size_t index = 0; index < rules.size(); ++index) {
    cr_expect(allowed_from(rules[index].first) == rules[index].second, "rule %zu", index);
  }
}

Test(tables, a_dense_heap_costs_under_half_a_percent_and_is_given_back) {
  PageTable table;
  const PageRange heap = PageRange::covering(0x7f0000123000, kGiB);
  for (Page page = heap.begin; page < heap.end; ++page) testing::make_far(table, page);
  cr_assert_lt(table.bytes(), kGiB / 200);
  table.for_each(heap, [&](Page, PageEntry& entry) { testing::make_empty(table, entry); });
  table.prune(heap);
  cr_assert_lt(table.bytes(), 32 * kKiB);
}

Test(tables, a_walk_finds_scattered_pages_in_order) {
  PageTable table;
  const std::vector<Page> pages = {0, 255, 256, Page{1} << 17, Page{1} << 30, kPageLimit - 1};
  for (const Page page : pages) testing::make_far(table, page);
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
    bool agrees = true;
    for (Page page = 0; page < model.size(); ++page) {
      const std::optional<ManagedRange> managed = ranges.find(page);
      agrees &= (managed ? managed->traits : kUnmanaged) == model[page];
      runs += managed && (page == 0 || model[page - 1] != model[page]) ? 1 : 0;
    }
    cr_assert(agrees && ranges.count() == runs, "step %d", step);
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
