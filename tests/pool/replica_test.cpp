// The protocol in chosen situations, on the model network.
#include <criterion/criterion.h>

#include "core/pool/learner.h"
#include "tests/pool/model_pool.h"

namespace farheap::testing {
namespace {

using namespace std::chrono_literals;

const Membership& known(ModelPool& pool, std::size_t place) {
  const std::optional<Replica>& replica = pool.nodes[place]->replica;
  if (!replica) fatal("node %zu has not heard of the pool", place);
  return replica->known();
}

Status ask(ModelPool& pool, std::size_t place, const Change& change) {
  const std::uint64_t ticket = pool.submit(place, change);
  pool.run_for(kChangeTimeout + 1s);
  return pool.nodes[place]->answers.at(ticket);
}

void kill(ModelPool& pool, std::size_t place) {
  const MemberId id = pool.nodes[place]->self.id;
  pool.crash(place);
  for (const auto& node : pool.nodes) {
    if (node) node->suspects.insert(id);
  }
}

bool says(const Status& status, const char* text) { return status.message().find(text) != std::string::npos; }

}  // namespace

TestSuite(replica, .timeout = 60);

Test(replica, a_stable_leader_decides_in_one_round_however_often_the_ring_turns) {
  ModelPool pool{3, 3};
  pool.run_for(1s);
  for (std::size_t decision = 0; decision < 10 * kLogWords; ++decision) {
    const std::uint64_t ticket = pool.submit(0, {});
    cr_assert_eq(pool.run_until_quiet(), 1);
    cr_assert(pool.nodes[0]->answers.at(ticket).ok());
  }
  cr_assert_str_empty(pool.referee.violation().c_str());
}

Test(replica, a_new_leader_prepares_in_one_round_and_decides_in_the_next) {
  ModelPool pool{5, 5};
  for (int decision = 0; decision < 9; ++decision) cr_assert(ask(pool, 0, {}).ok());
  const std::uint32_t before = known(pool, 1).version;
  kill(pool, 0);
  cr_assert_eq(pool.run_until_quiet(), 2);
  cr_assert_eq(known(pool, 1).version, before + 1);
  cr_assert(known(pool, 1).members[0].dead);
}

Test(replica, a_new_leader_finishes_a_decision_that_nobody_heard_of) {
  ModelPool pool{3, 3};
  pool.run_for(1s);
  pool.submit(0, {Change::Kind::kJoin, model_member(99, 9)});
  pool.run_until_quiet();
  kill(pool, 0);
  pool.run_for(1s);
  cr_assert_not_null(known(pool, 2).find(MemberId{99}));
  cr_assert_str_empty(pool.referee.violation().c_str());
}

Test(replica, a_leader_that_is_far_behind_catches_up_from_the_log) {
  ModelPool pool{3, 3};
  pool.run_for(1s);
  for (std::uint64_t joiner = 50; joiner < 70; ++joiner) {
    pool.submit(0, {Change::Kind::kJoin, model_member(joiner, joiner)});
    pool.run_until_quiet();
  }
  kill(pool, 0);
  cr_assert(ask(pool, 1, {}).ok());
  cr_assert_eq(known(pool, 1).members.size(), 23);
}

Test(replica, a_restarted_acceptor_returns_as_a_new_member) {
  ModelPool pool{3, 3};
  pool.run_for(1s);
  const MemberId former = pool.nodes[2]->self.id;
  kill(pool, 2);
  pool.start(2);
  cr_assert(ask(pool, 0, {Change::Kind::kJoin, pool.nodes[2]->self}).ok());
  cr_assert_null(known(pool, 0).find(former));
  cr_assert(known(pool, 0).is_acceptor(pool.nodes[2]->self.id));

  kill(pool, 0);
  cr_assert(ask(pool, 1, {}).ok(), "the newcomer's vote makes the majority");
}

Test(replica, without_a_majority_changes_are_refused_and_no_ballots_are_spent) {
  ModelPool pool{3, 3};
  pool.run_for(1s);
  pool.cut_off[0] = true;
  cr_assert_eq(ask(pool, 0, {}).error(), Error::kTimedOut);
  const LogHead before = pool.nodes[0]->log->head;
  pool.run_for(60s);
  cr_assert(pool.nodes[0]->log->head.words == before.words);

  pool.nodes[0]->suspects = {pool.nodes[1]->self.id, pool.nodes[2]->self.id};
  const Status refusal = ask(pool, 0, {});
  cr_assert(says(refusal, "1 of its 3 acceptors answer and 2 must; nothing was changed"), "%s",
            refusal.message().c_str());
}

Test(replica, the_last_ballot_is_usable_and_none_follows_it) {
  for (const std::uint32_t promised : {kMaxBallot - static_cast<std::uint32_t>(kMaxAcceptors), kMaxBallot}) {
    ModelPool pool{3, 3};
    const AcceptorWord word{.slot = 2, .promised = promised};
    for (const auto& node : pool.nodes) node->log->head.words[2] = word.pack();
    const Status answer = ask(pool, 0, {});
    cr_assert_eq(answer.ok(), promised < kMaxBallot);
    if (answer.ok()) continue;
    cr_assert(says(answer, "used up every ballot"));
    for (const auto& node : pool.nodes) cr_assert(node->log->head.word_of(2) == word);
  }
}

Test(replica, a_learner_tells_a_decision_from_a_proposal) {
  ModelPool pool{3, 4};
  pool.start(3);
  const Membership first = known(pool, 0);
  pool.run_until_quiet();
  const auto read_log = [&](const Membership& start) {
    Learner learner{*pool.nodes[3]};
    learner.start(start);
    while (learner.advance() == Learner::Outcome::kPending) cr_assert(pool.run_round());
    return learner.advance();
  };
  cr_assert_eq(read_log(first), Learner::Outcome::kDecided);
  cr_assert_eq(read_log(known(pool, 0)), Learner::Outcome::kNothingNewer);

  pool.cut_off[0] = true;
  pool.submit(0, {});
  pool.run_until_quiet();
  pool.cut_off = {false, false, true, false};
  for (const ModelPool::Wire& wire : pool.wires) {
    if (wire.from == 0) wire.connection->close();
  }
  pool.nodes[0]->replica.reset();
  cr_assert_eq(read_log(first), Learner::Outcome::kUndecided);
}

}  // namespace farheap::testing
