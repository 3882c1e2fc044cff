// What is read ahead, for programs that touch pages in various orders.
#include <criterion/criterion.h>

#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/paging/fetch/neighbours.h"
#include "core/paging/fetch/streams.h"
#include "tests/paging/cache.h"

using namespace farheap;

TestSuite(prefetch, .timeout = 30);

namespace {

constexpr Page kBase = 1 << 24;
constexpr int kTouches = 20000;

// A memory with no limit, in which whatever is asked for arrives at once.
struct Reader {
  void touch(Page page, std::uint32_t thread = 0) {
    if (is_present(page)) return;
    ++faults;
    const std::optional<Window> window =
        streams.on_fault(page, {.sequential = sequential, .thread = thread}).window;
    bring(page);
    bool marked = false;
    for (std::uint64_t position = 0; window && position < window->count; ++position) {
      if (is_present(window->at(position))) continue;
      if (position >= window->marker_from && !std::exchange(marked, true)) continue;
      bring(window->at(position));
    }
  }
  bool is_present(Page page) const { return table.state_of(page) == PageState::kResident; }
  void bring(Page page) {
    testing::make_resident(table, page);
    ++brought;
  }

  PageTable table;
  Streams streams{table};
  std::uint64_t brought = 0;
  std::uint64_t faults = 0;
  bool sequential = false;
};

// Likewise for neighbours alone, of pages that have never been touched.
struct NeighbourReader {
  void touch(Page page) {
    if (cache.table.state_of(page) == PageState::kResident) return;
    ++faults;
    const auto [above, below] = neighbours.on_fault(page, false);
    for (Page other = page - below.pages; other <= page + above.pages; ++other) {
      if (other == page || !neighbours.is_witness(other))
        brought += cache.touch(PageRange::single(other), Arrival::kFresh);
    }
  }
  // Touches these offsets in each of many objects, and counts only the later half.
  void read_objects(std::initializer_list<int> offsets) {
    for (std::uint64_t object = 0; object < 2 * kObjects; ++object) {
      if (object == kObjects) faults = brought = 0;
      const Page first = kBase + ++objects * 7919 % 65521 * 512;
      for (const int offset : offsets) touch(first + offset);
    }
  }

  static constexpr std::uint64_t kObjects = 2000;
  testing::Cache cache{1 << 14};
  Neighbours neighbours{cache.table, cache.replacement};
  std::uint64_t objects = 0;
  std::uint64_t brought = 0;
  std::uint64_t faults = 0;
};

}  // namespace

Test(prefetch, any_steady_stride_is_followed) {
  for (const int stride : {1, -1, 2, 5, -7, 300}) {
    Reader reader;
    for (int i = 0; i < kTouches; ++i) reader.touch(kBase + i * stride);
    cr_assert_lt(reader.faults, 40, "stride %d: %lu faults", stride, reader.faults);
    cr_assert_leq(reader.brought, kTouches + 2 * Streams::kMaxWindowPages);
  }
}

Test(prefetch, interleaved_streams_are_each_followed) {
  Reader reader;
  for (int i = 0; i < kTouches; ++i) {
    for (int stream = 0; stream < 12; ++stream) {
      reader.touch(kBase + stream * 1'000'000 + (stream % 2 == 0 ? i : -3 * i));
    }
  }
  cr_assert_lt(reader.faults, 12 * kTouches / 50, "%lu faults", reader.faults);
}

Test(prefetch, threads_that_take_turns_on_one_stream_share_it) {
  Reader reader;
  for (int i = 0; i < kTouches; ++i) reader.touch(kBase + i, i % 61);
  cr_assert_lt(reader.faults, 40, "%lu faults", reader.faults);
}

Test(prefetch, a_stream_survives_random_faults_between_its_own) {
  Reader reader;
  Random random{1};
  for (int i = 0; i < kTouches; ++i) {
    reader.touch(kBase + i);
    reader.touch(2 * kBase + random.below(kBase / 16));
  }
  cr_assert_lt(reader.faults, kTouches + 100);
}

Test(prefetch, random_touches_bring_next_to_nothing) {
  Reader reader;
  Random random{2};
  for (int i = 0; i < kTouches; ++i) reader.touch(kBase + random.below(200'000));
  cr_assert_lt(reader.brought, reader.faults + kTouches / 50);
}

Test(prefetch, random_touches_do_not_keep_an_old_stream_going) {
  Reader reader;
  Random random{5};
  for (int i = 0; i < kTouches; ++i) reader.touch(kBase + i);
  const std::uint64_t before = reader.brought;
  for (int i = 0; i < kTouches; ++i) reader.touch(kBase + random.below(200'000));
  cr_assert_lt(reader.brought - before, kTouches + 2 * Streams::kMaxWindowPages);
}

Test(prefetch, pairs_of_pages_stop_starting_streams) {
  Reader reader;
  Random random{3};
  for (int i = 0; i < kTouches; ++i) {
    const Page first = kBase + random.below(kBase / 4);
    reader.touch(first);
    reader.touch(first + 1);
  }
  cr_assert_lt(reader.brought, 2 * kTouches + kTouches / 50);
}

Test(prefetch, streams_together_stay_within_their_allowance) {
  Reader reader;
  reader.streams.set_allowance(256);
  for (int i = 0; i < kTouches; ++i) {
    for (int stream = 0; stream < 4; ++stream) reader.touch(kBase + stream * 1'000'000 + i);
  }
  cr_assert_leq(reader.brought, 4 * kTouches + 256);
}

Test(prefetch, the_programs_word_starts_a_stream_at_once) {
  Reader reader;
  reader.sequential = true;
  reader.touch(kBase);
  cr_assert_gt(reader.brought, 500);
}

Test(prefetch, a_stream_starts_again_where_its_pages_are_gone) {
  Reader reader;
  for (int i = 0; i < kTouches; ++i) reader.touch(kBase + i);
  for (int i = kTouches; i < 2 * kTouches; ++i) testing::make_far(reader.table, kBase + i);
  reader.faults = 0;
  for (int i = kTouches; i < 2 * kTouches; ++i) reader.touch(kBase + i);
  cr_assert_lt(reader.faults, 40, "%lu faults", reader.faults);
}

Test(prefetch, a_stream_is_found_across_pages_that_are_present) {
  Reader reader;
  Random random{6};
  std::uint64_t absent = 0;
  for (int i = 0; i < kTouches; ++i, ++absent) {
    for (std::uint64_t present = 10 + random.below(20); present > 0; --present) reader.bring(kBase + i++);
  }
  for (int i = 0; i < kTouches; ++i) reader.touch(kBase + i);
  cr_assert_lt(reader.faults, absent / 10, "%lu faults of %lu", reader.faults, absent);
}

Test(prefetch, neighbours_come_only_while_they_are_wanted) {
  constexpr std::uint64_t kObjects = NeighbourReader::kObjects;
  NeighbourReader reader;
  for (int round = 0; round < 2; ++round) {
    reader.read_objects({0, 7, 14, 5, 12, 3, 10, 1, 8, 15, 2});
    cr_assert_lt(reader.faults, kObjects * 3 / 2, "%lu faults", reader.faults);
    cr_assert_lt(reader.brought, kObjects * 18, "%lu pages", reader.brought);
    reader.read_objects({0});
    reader.read_objects({0});
    cr_assert_eq(reader.brought, kObjects);
  }
}

Test(prefetch, neighbours_come_only_from_the_side_that_is_wanted) {
  NeighbourReader reader;
  reader.read_objects({0, -3, -1, -2});
  cr_assert_lt(reader.faults, NeighbourReader::kObjects * 5 / 4, "%lu faults", reader.faults);
  cr_assert_eq(reader.brought, NeighbourReader::kObjects * 4);
}
