// Real replicas on the model network, with the means to make each thing happen, or go wrong, in turn.
#pragma once

#include <set>

#include "core/pool/replica.h"
#include "tests/pool/model_network.h"

namespace farheap::testing {

class ModelPool;

// One life of a node.
class ModelNode final : public ReplicaHost {
 public:
  ModelNode(ModelPool& pool, Member member);

  AcceptorLink* link_to(const Member& member) override;
  Health health_of(MemberId id) const override;
  LogHead own_log_head() const override { return log->head; }
  void on_new_version(const Membership& membership) override;
  void on_answer(std::uint64_t ticket, Status status) override { answers[ticket] = std::move(status); }

  void advance();

  Member self;
  std::shared_ptr<ModelLog> log = std::make_shared<ModelLog>();
  std::map<MemberId, std::unique_ptr<AcceptorLink>> links;
  std::optional<Replica> replica;  // Empty until it has heard of the pool.
  std::set<MemberId> suspects;     // Rightly or not.
  std::map<std::uint64_t, Status> answers;

 private:
  ModelPool& pool_;
};

class ModelPool {
 public:
  struct Wire {
    std::shared_ptr<ModelConnection> connection;
    std::size_t from = 0;  // Places in `nodes`.
    std::size_t to = 0;
  };

  ModelPool(std::size_t founders, std::size_t places, BrokenRule broken_rule = BrokenRule::kNone);

  void crash(std::size_t place);
  void start(std::size_t place);
  void announce(std::size_t from, std::size_t to);  // One node's bulletin reaches another.
  std::uint64_t submit(std::size_t place, Change change);

  bool connected(std::size_t from, std::size_t to) const { return cut_off[from] == cut_off[to]; }
  ModelNode* find(MemberId id) const;
  std::unique_ptr<AcceptorLink> connect(const ModelNode& from, const ModelNode& to);

  // Runs all that is in flight, lets every node react, and says whether anything was in flight.
  bool run_round();

  // Runs rounds until nothing is in flight, and returns how many.
  unsigned run_until_quiet();

  // Likewise for `duration`, with bulletins delivered and time passing.
  void run_for(Duration duration);

  BrokenRule rule;
  Referee referee;
  Instant now{};
  std::vector<Wire> wires;
  std::vector<std::unique_ptr<ModelNode>> nodes;  // Null where none runs.
  std::vector<bool> cut_off;                      // Which side of the partition each place is on.

 private:
  std::uint64_t last_id_ = 0;
  std::uint64_t last_ticket_ = 0;
  std::vector<Member> last_at_;
};

}  // namespace farheap::testing
