// Seeded runs of a pool under duelling leaders, partitions, crashes and restarts.
// POOL_SIMULATOR_SEED=N replays one.
#include <criterion/criterion.h>

#include <algorithm>
#include <cstdlib>

#include "tests/pool/model_pool.h"

namespace farheap::testing {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kSeeds = 10'000;
constexpr unsigned kSteps = 700;

// What the runs got up to, to show that they are not idle.
struct Tally {
  std::uint64_t decisions = 0;
  std::uint64_t changes_of_acceptors = 0;
  std::uint64_t rings_reused = 0;
  std::uint64_t recoveries = 0;
};

class Run {
 public:
  Run(std::uint64_t seed, BrokenRule rule)
      : random_(seed),
        founders_(random_.one_in(4) ? 5 : 3),
        pool_(founders_, founders_ + random_.below(3), rule),
        crash_odds_(1 + random_.below(8)),
        change_odds_(1 + random_.below(6)) {}

  // The first violation, or nothing.
  std::string play(Tally& tally) {
    for (unsigned step = 0; step < kSteps && pool_.referee.violation().empty(); ++step) take_step();
    if (!pool_.referee.violation().empty()) return pool_.referee.violation();
    if (pool_.rule != BrokenRule::kNone) return "";
    const bool recovered = heal_and_decide();
    for (const auto& [slot, membership] : pool_.referee.decided()) {
      ++tally.decisions;
      if (!membership.settled()) ++tally.changes_of_acceptors;
    }
    if (pool_.referee.decided().size() > 2 * kLogWords) ++tally.rings_reused;
    if (recovered) ++tally.recoveries;
    return recovered || has_lost_majority() ? pool_.referee.violation()
                                            : "a healed pool with a majority decides nothing";
  }

 private:
  std::size_t any_place() { return random_.below(pool_.nodes.size()); }

  void take_step() {
    pool_.now +=
        std::chrono::microseconds{random_.one_in(150) ? random_.below(1'500'000) : random_.below(200)};
    const std::uint64_t roll = random_.below(100);
    const std::size_t place = any_place();
    if (roll < 74) return move_traffic();
    if (roll < 80) return pool_.announce(place, any_place());
    if (roll < 81) return upset_network(place);
    if (!pool_.nodes[place]) return pool_.start(place);
    if (roll < 82 && random_.one_in(crash_odds_)) return pool_.crash(place);
    if (roll < 87) return change_mind(*pool_.nodes[place]);
    if (roll < 94) return request_change(place);
    pool_.nodes[place]->advance();
  }

  void move_traffic() {
    const std::size_t count = pool_.wires.size();
    const std::size_t first = random_.next();
    for (std::size_t tried = 0; tried < count; ++tried) {
      const ModelPool::Wire wire = pool_.wires[(first + tried) % count];
      if (!wire.connection->has_work() || !pool_.connected(wire.from, wire.to)) continue;
      // What was posted on a broken connection lingers, to land at the worst moment.
      if (wire.connection->severed() && !random_.one_in(16)) continue;
      for (std::uint64_t left = random_.below(8); left > 0; --left) wire.connection->execute();
      if (random_.one_in(4)) return;
      wire.connection->deliver();
      if (pool_.nodes[wire.from]) pool_.nodes[wire.from]->advance();
      return;
    }
  }

  void upset_network(std::size_t place) {
    if (random_.one_in(2)) {
      pool_.cut_off[place] = true;
      if (random_.one_in(2)) pool_.cut_off.assign(pool_.cut_off.size(), false);
      return;
    }
    for (const ModelPool::Wire& wire : pool_.wires) {
      if (wire.connection->severed() && random_.one_in(2)) wire.connection->close();
      if (wire.from == place && random_.one_in(2)) wire.connection->sever();
    }
  }

  // Mostly towards the truth, but often enough against the leader to start a duel.
  void change_mind(ModelNode& node) {
    if (node.replica && random_.one_in(2)) {
      node.suspects.insert(node.replica->leader());
    } else {
      suspect_only_the_dead(node);
    }
    node.advance();
  }

  void suspect_only_the_dead(ModelNode& node) {
    node.suspects.clear();
    if (!node.replica) return;
    for (const Member& member : node.replica->known().members) {
      if (pool_.find(member.id) == nullptr) node.suspects.insert(member.id);
    }
  }

  void request_change(std::size_t place) {
    using enum Change::Kind;
    constexpr std::array kKinds{kJoin, kJoin, kJoin, kJoin, kDrain, kReactivate, kReactivate, kRemove};
    Change change;
    if (const auto& subject = pool_.nodes[any_place()]; subject && random_.one_in(change_odds_)) {
      change = {kKinds[random_.below(kKinds.size())], subject->self};
    }
    pool_.submit(place, change);
  }

  bool heal_and_decide() {
    pool_.cut_off.assign(pool_.cut_off.size(), false);
    for (int attempt = 0; attempt < 40; ++attempt) {
      for (const auto& node : pool_.nodes) {
        if (node) suspect_only_the_dead(*node);
      }
      pool_.run_for(100ms);
      for (std::size_t place = 0; place < pool_.nodes.size(); ++place) {
        if (!pool_.nodes[place]) continue;
        const std::uint64_t ticket = pool_.submit(place, {});
        pool_.run_until_quiet();
        const auto answer = pool_.nodes[place]->answers.find(ticket);
        if (answer != pool_.nodes[place]->answers.end() && answer->second.ok()) return true;
      }
    }
    return false;
  }

  // For the newest version that a survivor knows of, or for a later one.
  bool has_lost_majority() const {
    const Membership* newest = nullptr;
    for (const auto& node : pool_.nodes) {
      if (!node || !node->replica) continue;
      if (newest == nullptr || node->replica->known().version > newest->version)
        newest = &node->replica->known();
    }
    const auto lacks_majority = [&](const Membership& membership) {
      const auto alive =
          std::ranges::count_if(membership.acceptors, [&](MemberId id) { return pool_.find(id); });
      return static_cast<std::size_t>(alive) < majority_of(membership.acceptors.size());
    };
    if (newest == nullptr || lacks_majority(*newest)) return true;
    return std::ranges::any_of(pool_.referee.decided(), [&](const auto& entry) {
      return entry.first > newest->version && lacks_majority(entry.second);
    });
  }

  Random random_;
  std::size_t founders_;
  ModelPool pool_;
  std::uint64_t crash_odds_;
  std::uint64_t change_odds_;
};

void expect_to_find(BrokenRule rule, const char* violation) {
  Tally tally;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    if (Run{seed, rule}.play(tally).find(violation) != std::string::npos) return;
  }
  cr_assert_fail("no seed found \"%s\"", violation);
}

}  // namespace

TestSuite(agreement, .timeout = 300);

Test(agreement, holds_in_ten_thousand_seeds) {
  Tally tally;
  if (const char* seed = std::getenv("POOL_SIMULATOR_SEED")) {
    const std::string violation = Run{std::strtoull(seed, nullptr, 10), BrokenRule::kNone}.play(tally);
    cr_assert(violation.empty(), "%s", violation.c_str());
    return;
  }
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    const std::string violation = Run{seed, BrokenRule::kNone}.play(tally);
    if (!violation.empty()) cr_assert_fail("POOL_SIMULATOR_SEED=%lu: %s", seed, violation.c_str());
  }
  cr_log_info("%lu decisions, %lu changes of acceptors, %lu rings reused, %lu recoveries", tally.decisions,
              tally.changes_of_acceptors, tally.rings_reused, tally.recoveries);
  cr_assert_gt(tally.decisions, 8 * kSeeds);
  cr_assert_gt(tally.changes_of_acceptors, kSeeds / 2);
  cr_assert_gt(tally.rings_reused, kSeeds / 2);
  cr_assert_gt(tally.recoveries, kSeeds / 2);
}

TestSuite(broken_rule, .timeout = 300);

Test(broken_rule, a_swap_that_does_not_compare_is_found) {
  expect_to_find(BrokenRule::kSwapDoesNotCompare, "two different decisions");
}

Test(broken_rule, a_promise_that_forgets_an_acceptance_is_found) {
  expect_to_find(BrokenRule::kPromiseForgetsAcceptance, "two different decisions");
}

Test(broken_rule, a_restarted_acceptor_that_votes_as_its_former_self_is_found) {
  expect_to_find(BrokenRule::kRestartKeepsIdentity, "two different decisions");
}

Test(broken_rule, proposers_that_share_a_lane_are_found) {
  expect_to_find(BrokenRule::kProposersShareALane, "was overwritten");
}

Test(broken_rule, a_lane_lent_again_while_writes_may_land_is_found) {
  expect_to_find(BrokenRule::kLaneLentWhileWritesMayLand, "was overwritten");
}

Test(broken_rule, a_swap_that_overtakes_its_payload_is_found) {
  expect_to_find(BrokenRule::kSwapOvertakesPayload, "points at no payload");
}

}  // namespace farheap::testing
