#include <criterion/criterion.h>

#include "tests/sim/simulation.h"

namespace farheap::sim {
namespace {

constexpr std::uint64_t kQuickSeeds = 180;
constexpr std::uint64_t kSeedsToFindABug = 1000;

// Passes everything on, so that a planted bug need only say what it does differently.
class Tap : public PageStore {
 public:
  explicit Tap(PageStore& real) : real_(real) {}

  std::size_t allocate(std::span<Slot> slots) override { return real_.allocate(slots); }
  Room room() const override { return real_.room(); }
  bool is_scarce() const override { return real_.is_scarce(); }
  void retain(Slot slot) override { real_.retain(slot); }
  void release(Slot slot) override { real_.release(slot); }
  bool is_on_disk(Slot slot) const override { return real_.is_on_disk(slot); }
  void submit(Transfer& transfer) override { real_.submit(transfer); }
  void promote(Transfer& transfer) override { real_.promote(transfer); }
  Instant next_deadline() const override { return real_.next_deadline(); }
  Path path() const override { return real_.path(); }
  std::size_t poll(Instant now, std::span<Transfer*> finished) override {
    const std::size_t count = real_.poll(now, finished);
    for (Transfer* transfer : finished.first(count)) on_finished(*transfer);
    return count;
  }

 private:
  virtual void on_finished(Transfer& /*transfer*/) {}

  PageStore& real_;
};

template <typename Bug>
Plant in_store() {
  return {.store = [](TieredStore& real) { return std::make_unique<Bug>(real); }};
}

template <typename Bug>
Plant below_tier() {
  return {.below_tier = [](PageStore& real) { return std::make_unique<Bug>(real); }};
}

template <typename Bug>
Plant in_tier_host() {
  return {.tier_host = [] { return std::make_unique<Bug>(); }};
}

template <typename Bug>
Plant in_memory() {
  return {.memory = [](const ModelMemory::Parts& parts) { return std::make_unique<Bug>(parts); }};
}

void expect_found(const Plant& plant, std::string_view symptom) {
  Tally tally;
  for (std::uint64_t seed = 0; seed < kSeedsToFindABug; ++seed) {
    try {
      Simulation(seed, plant).run(tally);
    } catch (const Violation& violation) {
      if (std::string_view(violation.what()).find(symptom) != std::string_view::npos) return;
    }
  }
  cr_assert_fail("no seed found the planted bug");
}

template <Transfer::Kind kKind>
struct HidesFailures final : Tap {
  using Tap::Tap;
  void on_finished(Transfer& transfer) override { transfer.failed &= transfer.kind != kKind; }
};

}  // namespace

TestSuite(simulator, .timeout = 300);

Test(simulator, keeps_every_promise_while_all_kinds_of_things_happen) {
  Tally tally;
  for (std::uint64_t seed = 0; seed < kQuickSeeds; ++seed) {
    try {
      Simulation(seed).run(tally);
    } catch (const Violation& violation) {
      cr_assert_fail("%s. Replay it with tests/sim/simulate %d", violation.what(), static_cast<int>(seed));
    }
  }
  cr_assert_gt(tally.pages_written, kQuickSeeds * 100);
  cr_assert_gt(tally.pages_fetched, tally.pages_prefetched);
  for (const std::uint64_t count :
       {tally.pages_prefetched, tally.tier_hits, tally.bundled_bytes, tally.checksum_failures,
        tally.reconnections, tally.spills, tally.forks, tally.recalls, tally.changes_during_reads,
        tally.shared_loops, tally.searches_ahead, tally.drains, tally.deaths, tally.setbacks.changing,
        tally.setbacks.occupied, tally.setbacks.skipped, tally.setbacks.refused}) {
    cr_assert_gt(count, 0);
  }
}

Test(simulator, one_seed_replays_a_run) {
  for (std::uint64_t seed = 0; seed < kScenarios; ++seed) {
    std::array<Tally, 3> tallies;
    Simulation(seed).run(tallies[0]);
    Simulation(seed + kScenarios).run(tallies[1]);
    Simulation(seed).run(tallies[2]);
    cr_assert(tallies[0] == tallies[2]);
    cr_assert(tallies[0] != tallies[1]);
  }
}

TestSuite(planted, .timeout = 300);

Test(planted, a_corrupt_read_that_is_let_through) {
  expect_found(in_store<HidesFailures<Transfer::Kind::kPrefetch>>(), "a wrong byte");
}

Test(planted, a_failed_write_that_is_acknowledged) {
  expect_found(in_store<HidesFailures<Transfer::Kind::kWrite>>(), "a far page is lost");
}

Test(planted, a_forgotten_deadline) {
  struct Bug final : Tap {
    using Tap::Tap;
    Instant next_deadline() const override { return kNever; }
  };
  expect_found(in_store<Bug>(), "nothing will ever happen");
}

Test(planted, a_slot_that_is_never_released) {
  struct Bug final : Tap {
    using Tap::Tap;
    void release(Slot slot) override {
      if (std::exchange(has_leaked, true)) Tap::release(slot);
    }
    bool has_leaked = false;
  };
  expect_found(in_store<Bug>(), "slots have leaked");
}

Test(planted, a_store_that_is_lost_as_its_page_is_taken) {
  struct Bug final : ModelMemory {
    using ModelMemory::ModelMemory;
    void copy_out(const ModelPage& page, std::byte* frame) override {
      ModelMemory::copy_out(page, frame);
      frame[kPageBytes - 1] ^= std::byte{1};
    }
  };
  expect_found(in_memory<Bug>(), "a wrong byte");
}

Test(planted, a_wake_that_is_lost) {
  struct Bug final : ModelMemory {
    using ModelMemory::ModelMemory;
    void wake(Page /*page*/) override {}
  };
  expect_found(in_memory<Bug>(), "nothing will ever happen");
}

Test(planted, a_resume_that_lets_old_writes_land) {
  expect_found({.node = [](ModelNode& node) { node.fences = false; }}, "it is corrupt");
}

Test(planted, a_retain_that_does_nothing) {
  struct Bug final : Tap {
    using Tap::Tap;
    void retain(Slot /*slot*/) override {}
  };
  expect_found(in_store<Bug>(), "internal error");
}

Test(planted, a_shared_slot_that_is_written_again) {
  struct Bug final : Tap {
    using Tap::Tap;
    void retain(Slot slot) override { Tap::retain(shared = slot); }
    void release(Slot slot) override {
      if (slot == shared) shared = Slot::kNone;
      Tap::release(slot);
    }
    std::size_t allocate(std::span<Slot> slots) override {
      const std::size_t count = Tap::allocate(slots);
      if (count == 0 || shared == Slot::kNone) return count;
      Tap::retain(shared);
      Tap::release(std::exchange(slots.front(), shared));
      return count;
    }
    Slot shared = Slot::kNone;
  };
  expect_found(in_store<Bug>(), "it is corrupt");
}

Test(planted, a_corrupt_bundle_that_is_let_through) {
  expect_found(below_tier<HidesFailures<Transfer::Kind::kPrefetch>>(), "what no compressor wrote");
}

Test(planted, a_decompressor_that_errs) {
  struct Bug final : ModelTierHost {
    bool decompress(std::span<const std::byte> record, std::byte* page) override {
      return ModelTierHost::decompress(record, page) && (page[kPageBytes - 1] ^= std::byte{1}, true);
    }
  };
  expect_found(in_tier_host<Bug>(), "its compressed form fails its checksum");
}

Test(planted, a_compressed_page_that_is_never_released) {
  struct Bug final : Tap {
    using Tap::Tap;
    void release(Slot slot) override {
      if (!is_compressed(slot) || std::exchange(has_leaked, true)) Tap::release(slot);
    }
    bool has_leaked = false;
  };
  expect_found(in_store<Bug>(), "slots have leaked");
}

Test(planted, a_compressed_page_that_fork_does_not_share) {
  struct Bug final : Tap {
    using Tap::Tap;
    void retain(Slot slot) override {
      if (!is_compressed(slot)) Tap::retain(slot);
    }
  };
  expect_found(in_store<Bug>(), "internal error");
}

Test(planted, a_tier_that_takes_more_than_it_is_offered) {
  struct Bug final : Tap {
    explicit Bug(TieredStore& real) : Tap(real), account(real.account()) {}
    std::size_t poll(Instant now, std::span<Transfer*> finished) override {
      account.offered_bytes += kGiB;
      const std::size_t count = Tap::poll(now, finished);
      deadline = Tap::next_deadline();
      account.offered_bytes -= kGiB;
      return count;
    }
    Instant next_deadline() const override { return deadline; }
    TierAccount& account;
    Instant deadline{};
  };
  expect_found(in_store<Bug>(), "the tier is over its budget");
}

Test(planted, a_limit_that_is_too_high) { expect_found({.extra_limit_pages = 400}, "the limit was passed"); }

}  // namespace farheap::sim
