// The membership state machine, its encoding, and a client's picture of it.
#include <criterion/criterion.h>

#include "core/base/random.h"
#include "core/pool/change.h"
#include "core/pool/follower.h"
#include "tests/pool/model_network.h"

namespace farheap::testing {
namespace {

using enum Change::Kind;

Member node(std::uint64_t id) { return model_member(id, id); }
Membership three() { return *found_pool(7, {node(1), node(2), node(3)}); }

Result<Membership> after(const Membership& pool, const Change& change, std::uint64_t silent = 0) {
  std::vector<Health> health;
  health.reserve(pool.members.size());
  for (const Member& member : pool.members) {
    health.push_back(member.id == MemberId{silent} ? Health::kSilent : Health::kAlive);
  }
  return next_version(pool, change, health);
}

std::string acceptors(const Membership& pool) {
  std::string ids;
  for (const MemberId id : pool.acceptors) ids += std::to_string(static_cast<std::uint64_t>(id));
  return ids;
}

}  // namespace

TestSuite(membership, .timeout = 60);

Test(membership, founding_needs_three_or_five_distinct_nodes_on_one_network_transport) {
  cr_assert_not(found_pool(7, {node(1), node(2)}).ok());
  cr_assert_not(found_pool(7, {node(1), node(2), model_member(1, 3)}).ok());
  for (const Scheme scheme : {Scheme::kShm, Scheme::kRdma}) {
    Member odd = node(3);
    odd.url.scheme = scheme;
    cr_assert_not(found_pool(7, {node(1), node(2), odd}).ok());
    odd.id = MemberId{4};
    cr_assert_not(after(three(), {kJoin, odd}).ok());
  }
}

Test(membership, a_dead_acceptor_is_kept_until_a_spare_can_replace_it) {
  const Membership bereaved = *after(three(), {}, 1);
  cr_assert(acceptors(bereaved) == "231");
  const Membership joined = *after(bereaved, {kJoin, node(4)}, 1);
  cr_assert(acceptors(joined) == "231", "a joiner gets no vote until it has been heard");
  const Membership replaced = *after(joined, {}, 1);
  cr_assert(acceptors(replaced) == "234");
  cr_assert_not(replaced.settled());
  cr_assert_not(after(replaced, {})->find(MemberId{1})->dead, "it was heard again");
}

Test(membership, a_spare_on_another_host_is_preferred) {
  Member neighbour = node(4);
  neighbour.host = node(2).host;
  const Membership pool = *after(*after(three(), {kJoin, neighbour}), {kJoin, node(5)});
  cr_assert(acceptors(*after(pool, {kDrain, node(1)})) == "235");
}

Test(membership, draining_never_leaves_the_acceptors_without_a_live_majority) {
  const Membership alone = *after(three(), {kDrain, node(1)}, 2);
  cr_assert(acceptors(alone) == "3");
  cr_assert(acceptors(*after(alone, {kReactivate, node(1)})) == "312");
}

Test(membership, the_last_member_cannot_be_removed) {
  const Membership last = *after(*after(three(), {kRemove, node(1)}), {kRemove, node(2)});
  cr_assert(acceptors(*after(last, {kDrain, node(3)})) == "3");
  cr_assert_not(after(last, {kRemove, node(3)}).ok());
}

Test(membership, repeating_a_change_changes_nothing_more) {
  for (const Change& change : {Change{kJoin, node(4)}, Change{kDrain, node(2)}, Change{kRemove, node(3)}}) {
    const Membership once = *after(three(), change);
    cr_assert(*after(once, change) == *after(once, {}));
  }
}

Test(membership, members_and_versions_have_limits) {
  Membership pool = three();
  for (std::uint64_t id = 4; id <= kMaxMembers; ++id) pool = *after(pool, {kJoin, node(id)});
  cr_assert_eq(after(pool, {kJoin, node(99)}).status().error(), Error::kNoRoom);
  cr_assert(after(pool, {kJoin, model_member(99, 5)}).ok(), "a restarted node takes its own place");

  Member wordy = node(4);
  wordy.host.assign(kMaxMembershipBytes, 'h');
  cr_assert_eq(after(three(), {kJoin, wordy}).status().error(), Error::kNoRoom);

  pool.version = kMaxLogSlot;
  cr_assert_eq(after(pool, {}).status().error(), Error::kNoRoom);
  const AcceptorWord last{kMaxLogSlot + 1, kMaxBallot, kMaxBallot, 2 * kLogLanes - 1};
  cr_assert(AcceptorWord::unpack(last.pack()) == last);
}

Test(membership, damaged_bytes_are_refused_or_give_a_usable_version) {
  const Membership pool = *after(three(), {kJoin, node(4)});
  const std::vector<std::byte> bytes = encode(pool);
  cr_assert(*decode_membership(bytes) == pool);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    cr_assert_not(decode_membership(std::span{bytes}.first(size)).ok());
  }
  Membership haunted = pool;
  haunted.members.front().state = MemberState::kRemoved;
  cr_assert_not(decode_membership(encode(haunted)).ok(), "a removed member is no acceptor");

  Random random{1};
  for (int trial = 0; trial < 20'000; ++trial) {
    std::vector<std::byte> damaged = bytes;
    damaged[random.below(damaged.size())] = static_cast<std::byte>(random.next());
    const Result<Membership> decoded = decode_membership(damaged);
    if (damaged[0] != bytes[0]) cr_assert_eq(decoded.status().error(), Error::kVersion);
    if (decoded.ok() && decoded->members_of(decoded->acceptors).empty()) cr_assert_fail("no acceptors");
  }
}

Test(membership, a_follower_moves_only_forwards_and_notices_a_removal_that_it_skipped) {
  PoolFollower follower;
  const Membership draining = *after(three(), {kDrain, node(2)});
  cr_assert_not(follower.absorb({}));
  cr_assert(follower.absorb(encode(draining)));
  cr_assert_not(follower.absorb(encode(three())));
  cr_assert_eq(follower.nodes()[1].state, PoolNode::State::kDraining);
  cr_assert_neq(follower.nodes()[0].host, follower.nodes()[1].host);

  cr_assert(follower.absorb(encode(*after(*after(draining, {kRemove, node(2)}), {}))));
  cr_assert_eq(follower.nodes().size(), 3);
  cr_assert_eq(follower.nodes()[0].member_id, 2);
  cr_assert_eq(follower.nodes()[0].state, PoolNode::State::kRemoved);
}

}  // namespace farheap::testing
