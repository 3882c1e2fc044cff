// What makes a node able to be a member of a pool. It costs nothing until the node enters one.
// Construct it and call `join` before the node runs; the node's thread calls the rest.
#pragma once

#include "transport/pool/departure.h"
#include "transport/pool/replica_thread.h"

namespace farheap {

class PoolMember final : public NodeExtension {
 public:
  // Destroy it once the node has stopped running, and before the node.
  PoolMember(Node& node, const PoolKeys& keys);

  // Enters the pool of any of `seeds` as a new member. Without `advertised`, others will reach the node
  // at its first address on the pool's transport.
  Status join(const std::vector<NodeUrl>& seeds, const std::optional<NodeUrl>& advertised);

  void on_request(RequestId id, std::uint64_t session, bool from_admin, std::string_view bytes) override;
  void on_session_end(std::uint64_t session) override { lanes_.take_back(session); }
  bool on_terminate() override;

 private:
  Result<NodeUrl> own_url(const Membership& pool) const;
  Status enter(const Membership& membership);
  Result<std::string> answer(std::uint64_t session, const PoolRequest& request);

  Node& node_;
  PoolKeys keys_;
  MemberId self_;
  LaneTable lanes_;
  std::unique_ptr<ReplicaThread> replica_;
  std::optional<Departure> departure_;
};

}  // namespace farheap
