// The compressed tier, over a real store on model nodes.
#include <criterion/criterion.h>

#include "core/store/tier/tiered_store.h"
#include "tests/store/rig.h"

namespace farheap::sim {
namespace {

using std::chrono::microseconds;

constexpr std::size_t kPages = 8192;
// A quarter of the model's pages do not compress.
constexpr std::size_t kCompressible = kPages / 4 * 3;

struct CountingHost final : ModelTierHost {
  void vacate(std::span<std::byte> pages) override {
    vacated_bytes += pages.size();
    ModelTierHost::vacate(pages);
  }
  std::uint64_t vacated_bytes = 0;
};

class TierRig final : public StoreDriver {
 public:
  TierRig(When choice, std::uint64_t offered_bytes, const std::vector<ModelNode>& nodes = {{}},
          unsigned copies = 1)
      : below(nodes, {.redundancy = copies}),
        tier_(below.store(), choice, host, fingerprint_key(), below.counters) {
    account().offered_bytes = offered_bytes;
  }

  TieredStore& store() override { return tier_; }
  Instant now() override { return below.now(); }
  TierAccount& account() { return tier_.account(); }
  void settle() {
    run_until([&] { return tier_.next_deadline() == kNever && !below.cluster.has_requests(); });
  }
  // Writes pages, and keeps those that compressed.
  std::vector<StoredPage> write_compressed(std::size_t count) {
    std::vector<StoredPage> pages = write(count);
    const auto plain = std::ranges::stable_partition(pages, is_compressed, &StoredPage::slot);
    release(plain);
    pages.erase(plain.begin(), plain.end());
    settle();
    return pages;
  }
  std::uint64_t wire_read_bytes() { return below.cluster[0].traffic.bytes_read; }

  Rig below;
  CountingHost host;

 private:
  void wait() override {
    if (!below.store().arm() || below.cluster.has_news()) return below.cluster.advance_to(now());
    const Instant tick = now() + std::chrono::milliseconds{100};
    below.cluster.advance_to(std::min({below.cluster.next_activity(), tier_.next_deadline(), tick}));
  }

  TieredStore tier_;
};

std::uint64_t record_bytes_of(std::span<const StoredPage> pages) {
  std::uint64_t bytes = 0;
  for (const StoredPage& page : pages) bytes += ModelTierHost::length_for(page.value);
  return bytes;
}

}  // namespace

TestSuite(tier, .timeout = 120);

Test(tier, packs_tightly_answers_without_the_node_and_gives_its_memory_back) {
  TierRig rig{When::kOn, kGiB};
  const std::vector<StoredPage> pages = rig.write_compressed(kPages);
  cr_assert_eq(pages.size(), kCompressible);
  const std::uint64_t used_bytes = rig.account().used_bytes;
  cr_expect_leq(used_bytes, record_bytes_of(pages) * 23 / 20);
  cr_assert(rig.read(pages) && rig.read(pages, Transfer::Kind::kPrefetch));
  cr_expect_eq(rig.below.counters.remote_bytes.get(), 0);

  for (std::size_t index = 0; index < pages.size(); ++index) {
    if (index % 5 != 0) rig.store().release(pages[index].slot);
  }
  cr_expect_leq(rig.account().used_bytes, used_bytes / 4);
  cr_expect_geq(rig.host.vacated_bytes, used_bytes * 2 / 3);
  for (std::size_t index = 0; index < pages.size(); index += 5) cr_assert(rig.read({&pages[index], 1}));
}

Test(tier, sends_its_coldest_on_compressed_and_reads_each_with_one_page) {
  TierRig rig{When::kOn, kMiB};
  const std::vector<StoredPage> pages = rig.write_compressed(kPages);
  cr_expect_leq(rig.account().used_bytes, kMiB + kMiB / 4);
  cr_expect_leq(rig.below.counters.remote_bytes.get(), record_bytes_of(pages));
  cr_expect_eq(rig.account().node_bytes, rig.below.counters.remote_bytes.get());
  const std::uint64_t before = rig.wire_read_bytes();
  cr_assert(rig.read(std::span{pages}.last(100)));
  cr_expect_eq(rig.wire_read_bytes(), before);
  cr_assert(rig.read({&pages.front(), 1}));
  cr_expect_eq(rig.wire_read_bytes(), before + kPageBytes);
  cr_assert(rig.read(pages, Transfer::Kind::kPrefetch));
  cr_expect_leq(rig.wire_read_bytes() - before, record_bytes_of(pages) * 5 / 4);
}

Test(tier, keeps_part_of_a_loop_that_does_not_fit) {
  TierRig rig{When::kOn, 3 * kMiB};
  const std::vector<StoredPage> pages = rig.write_compressed(kPages);
  for (int lap = 0; lap < 2; ++lap) cr_assert(rig.read(pages, Transfer::Kind::kPrefetch));
  const std::uint64_t before = rig.wire_read_bytes();
  cr_assert(rig.read(pages, Transfer::Kind::kPrefetch));
  cr_expect_leq(rig.wire_read_bytes() - before, record_bytes_of(pages) * 7 / 10);
}

Test(tier, compacts_bundles_whose_records_are_mostly_gone) {
  TierRig rig{When::kOn, kMiB};
  const std::vector<StoredPage> pages = rig.write_compressed(4 * kPages);
  std::vector<StoredPage> kept;
  for (std::size_t index = 0; index < pages.size(); ++index)
    index % 7 == 0 ? kept.push_back(pages[index]) : rig.store().release(pages[index].slot);
  const std::uint64_t bound = 2 * record_bytes_of(kept) * 21 / 20 + kMiB;
  cr_assert_gt(rig.account().node_bytes, bound, "%lu of %lu", rig.account().node_bytes, bound);
  rig.settle();
  cr_expect_leq(rig.account().node_bytes, bound);
  cr_assert(rig.read(kept));
}

Test(tier, bundles_outlive_a_crash_and_rot_when_there_are_copies) {
  TierRig rig{When::kOn, 0, {{.host = 1}, {.host = 2}, {.host = 3}}, 2};
  const std::vector<StoredPage> pages = rig.write_compressed(kPages / 4);
  for (std::size_t node = 0; node < 3; ++node) rig.below.cluster[node].reads_to_corrupt = 2;
  cr_assert(rig.read(pages));
  cr_expect_gt(rig.below.counters.checksum_failures.get(), 0);
  rig.below.cluster.crash(0, std::chrono::hours{1});
  cr_assert(rig.read(pages));
}

Test(tier, steps_aside_on_a_short_path_and_not_on_a_long_one) {
  for (const Duration latency : {Duration{}, Duration{microseconds{2000}}}) {
    TierRig rig{When::kAuto, kGiB, {{.latency = latency}}};
    const std::size_t compressed = rig.write_compressed(kPages).size();
    cr_expect(latency == Duration{} ? compressed == 0 : compressed > kCompressible / 2, "%zu", compressed);
  }
}

Test(tier, hardly_tries_a_region_that_does_not_compress) {
  TierPolicy policy{When::kAuto};
  std::array<int, 2> tries{};
  for (std::uint32_t page = 0; page < 20'000; ++page) {
    const std::uint32_t region = page % 2;
    if (!policy.should_try(region)) continue;
    ++tries[region];
    policy.on_compressed(region, region == 0 ? 0 : 1000, microseconds{4});
  }
  cr_expect(tries[0] > 50 && tries[0] < 300 && tries[1] == 10'000, "%d and %d", tries[0], tries[1]);
}

Test(tier, grows_while_the_path_costs_most_and_shrinks_when_a_working_set_would_fit_in_its_room) {
  const auto share_after = [](TierPolicy::Source source, std::uint64_t distance_pages) {
    TierPolicy policy{When::kAuto};
    TierAccount account{.used_bytes = 10'000 * kPageBytes};
    for (int read = 0; read < 200'000; ++read) {
      account.distances.on_evicted();
      account.distances.on_returned(distance_pages);
      policy.on_read(source, 1, true, {microseconds{80}, microseconds{4}, true});
      policy.adapt(account, 30'000, 10'000);
    }
    return policy.share();
  };
  cr_expect_eq(share_after(TierPolicy::Source::kBundle, 100'000), TierPolicy::kMostShare);
  cr_expect_eq(share_after(TierPolicy::Source::kTier, 2'000), TierPolicy::kLeastShare);
}

}  // namespace farheap::sim
