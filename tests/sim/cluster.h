// A model of the nodes and the control thread, as one store sees them, with the things that can go wrong.
// It also keeps the time. One thread.
#pragma once

#include <deque>
#include <vector>

#include "tests/sim/model_node.h"

namespace farheap::sim {

class Cluster final : public NodeControl {
 public:
  Cluster(std::uint64_t seed, bool seals) : random_(seed), seals_(seals) {}

  void send(NodeRequest request) override;
  void receive(std::vector<NodeEvent>& events) override { events.swap(events_); }

  NodeId add(ModelNode node);
  ModelNode& operator[](std::size_t index) { return nodes_[index]; }
  std::size_t size() const { return nodes_.size(); }
  std::uint32_t record_bytes() const { return seals_ ? cipher_.record_bytes() : kPageBytes; }
  std::uint64_t used_bytes() const;

  Instant now() const { return now_; }
  // Moves time on, and answers the requests that are due.
  void advance_to(Instant time);
  // The next time at which `advance_to` or a channel would do something.
  Instant next_activity() const;
  // True if the store's thread would wake now.
  bool has_news() const;
  bool has_requests() const { return !requests_.empty(); }

  void cut(std::size_t node, bool control_too, Duration outage);
  // It loses everything, and is back after `absence`.
  void crash(std::size_t node, Duration absence);
  void set_standing(std::size_t node, Standing standing);

 private:
  void answer(const NodeRequest& request);
  void connect(ModelNode& node, NodeEvent& event);
  void grant(ModelNode& node, std::uint64_t bytes, NodeEvent& event);
  static void release(ModelNode& node, std::uint64_t slab);
  void break_session(std::size_t node);
  void lose_session(std::size_t node, const char* cause);
  Duration time_to_answer(const NodeRequest& request);

  Random random_;
  bool seals_;
  ModelCipher cipher_;
  Instant now_{std::chrono::hours{1}};
  std::deque<ModelNode> nodes_;
  std::deque<NodeRequest> requests_;
  Instant answer_at_ = kNever;  // Of the first request: there is one control thread.
  std::vector<NodeEvent> events_;
};

}  // namespace farheap::sim
