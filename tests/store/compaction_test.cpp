// Memory goes back to the nodes whatever was freed, and no page is harmed by being moved.
#include <criterion/criterion.h>

#include "tests/store/rig.h"

namespace farheap::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::size_t kPages = 8192;
constexpr std::uint64_t kReserveBytes = 8 * kMiB;

// Releases all but every `stride`th page.
void thin_out(Rig& rig, std::vector<StoredPage>& pages, std::uint64_t stride) {
  std::size_t index = 0;
  std::erase_if(pages, [&](const StoredPage& page) {
    if (index++ % stride == 0) return false;
    rig.store().release(page.slot);
    return true;
  });
}

void settle(Rig& rig) {
  rig.run_until([&] {
    return rig.store().next_deadline() == kNever && !rig.cluster.has_requests() && !rig.cluster.has_news();
  });
}

// One step of a program that writes, frees at random, reads, and waits.
void act(Rig& rig, std::vector<StoredPage>& pages, Random& random) {
  const std::uint64_t action = random.below(5);
  if (action == 0 && pages.size() < 1000) {
    std::ranges::copy(rig.write(1 + random.below(1000)), std::back_inserter(pages));
  } else if (action == 1) {
    const std::uint64_t one_kept_in = 2 + random.below(8);
    std::erase_if(pages, [&](const StoredPage& page) {
      if (random.one_in(one_kept_in)) return false;
      rig.store().release(page.slot);
      return true;
    });
  } else if (action == 2) {
    rig.read(pages, random.one_in(2) ? Transfer::Kind::kDemand : Transfer::Kind::kPrefetch);
  } else {
    // Often just long enough for the next step to meet a slab that is moving.
    const Instant end = rig.now() + milliseconds{random.below(400)};
    const std::uint64_t written = rig.cluster[0].traffic.bytes_written;
    rig.run_until(
        [&] { return rig.now() >= end || (action == 3 && rig.cluster[0].traffic.bytes_written > written); });
  }
}

}  // namespace

TestSuite(compaction, .timeout = 300);

Test(compaction, brings_the_nodes_under_twice_the_live_pages_again_and_again) {
  for (const unsigned copies : {1U, 2U}) {
    Rig rig(plain_nodes(2), {.redundancy = copies});
    std::vector<StoredPage> pages = rig.write(kPages);
    for (const std::uint64_t stride : {3, 2, 5, 30}) {
      thin_out(rig, pages, stride);
      settle(rig);
      cr_assert_lt(rig.cluster.used_bytes(), copies * (2 * pages.size() * kPageBytes + kReserveBytes));
      rig.read(pages);
      cr_assert(rig.read(pages, Transfer::Kind::kPrefetch));
    }
    cr_assert(rig.messages.empty());
    cr_assert_eq(rig.counters.checksum_failures.get(), 0);
  }
}

Test(compaction, copies_nothing_while_slabs_are_well_used_or_about_to_be_empty) {
  Rig rig(plain_nodes(1));
  std::vector<StoredPage> pages = rig.write(kPages);
  for (std::size_t stride = 2; stride < 6; ++stride) {
    rig.overwrite(pages, stride);
    settle(rig);
  }
  thin_out(rig, pages, 4);
  rig.run_until([&] { return rig.store().next_deadline() > rig.now(); });
  rig.release(pages);
  settle(rig);
  cr_assert_eq(rig.cluster[0].traffic.bytes_read, 0);
}

Test(compaction, survives_bits_flipped_in_either_direction) {
  Rig rig(plain_nodes(1));
  std::vector<StoredPage> pages = rig.write(kPages);
  thin_out(rig, pages, 4);
  rig.cluster[0].writes_to_corrupt = 20;
  rig.cluster[0].reads_to_corrupt = 1;
  settle(rig);
  cr_assert_eq(rig.cluster[0].writes_to_corrupt, 0);
  rig.read(pages);
}

Test(compaction, that_finds_no_room_leaves_the_holes_in_use_and_tries_again) {
  Rig rig({ModelNode{.capacity_bytes = kPages * kPageBytes}});
  std::vector<StoredPage> pages = rig.write(kPages);
  thin_out(rig, pages, 4);
  rig.pass(seconds{3});
  const std::vector<StoredPage> more = rig.write(kPages - pages.size());
  cr_assert_eq(more.size(), kPages - pages.size());
  rig.release(more);
  rig.pass(seconds{3});
  rig.cluster[0].capacity_bytes += kMiB;
  settle(rig);
  cr_assert_lt(rig.cluster.used_bytes(), 2 * pages.size() * kPageBytes + kReserveBytes);
  rig.read(pages);
}

Test(compaction, leaves_slabs_that_take_new_pages_and_can_be_drained) {
  Rig rig(plain_nodes(1));
  std::vector<StoredPage> pages = rig.write(kPages);
  thin_out(rig, pages, 4);
  settle(rig);
  const std::uint64_t held_bytes = rig.cluster[0].capacity_bytes = rig.cluster[0].used_bytes;
  thin_out(rig, pages, 2);
  std::ranges::copy(rig.write(kPages), std::back_inserter(pages));
  cr_assert_eq(pages.size() * kPageBytes, rig.cluster[0].used_bytes);
  rig.cluster.add({.capacity_bytes = 2 * held_bytes});
  rig.cluster.set_standing(0, Standing::kDraining);
  rig.run_until([&] { return rig.cluster[0].used_bytes == 0; });
  rig.read(pages);
}

Test(compaction, does_not_pile_slabs_up_in_a_job_that_keeps_growing_and_shrinking) {
  Rig rig(plain_nodes(1));
  std::vector<StoredPage> kept;
  for (int round = 0; round < 40; ++round) {
    std::vector<StoredPage> pages = rig.write(kPages / 2);
    thin_out(rig, pages, 200);
    std::ranges::copy(pages, std::back_inserter(kept));
    settle(rig);
  }
  cr_assert_lt(rig.cluster[0].slabs.size(), 100);
  rig.read(kept);
}

Test(compaction, keeps_every_page_and_its_bound_whatever_is_freed_and_whatever_goes_wrong) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Rig rig(static_cast<Scenario>(seed % (kScenarios - 1)), seed);
    FaultInjector& injector = *rig.injector;
    Random random(seed);
    std::vector<StoredPage> pages;
    const std::string death = Rig::death_in([&] {
      for (int step = 0; step < 40; ++step) {
        act(rig, pages, random);
        if (random.one_in(3)) injector.strike(rig.counters);
      }
      injector.clear();
      rig.pass(seconds{30});
      rig.read(pages);
    });
    cr_assert(death.empty(), "seed %d: %s", static_cast<int>(seed), death.c_str());
    if (injector.may_lack_room()) continue;
    const StoreOptions& options = injector.store_options();
    std::uint64_t allowed_pages = options.redundancy * (2 * pages.size() + 4 * kMaxTransferPages);
    for (std::size_t node = 0; node < rig.cluster.size(); ++node)
      allowed_pages += rig.cluster[node].slabs.size() * Packing::kMinPages;
    cr_assert_lt(rig.cluster.used_bytes(), options.slab_bytes(allowed_pages), "seed %d",
                 static_cast<int>(seed));
  }
}

}  // namespace farheap::sim
