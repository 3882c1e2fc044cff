// Carries out the requests of greeted control connections. The node's thread calls it.
#pragma once

#include "transport/server/tenants.h"

namespace farheap {

// The frame that tells a client of a failure.
wire::Frame refusal(const Status& failure);

class Dispatcher {
 public:
  Dispatcher(const NodeOptions& options, NodeStats& stats, Connections& connections, Tenants& tenants,
             Lender& lender, Responder& responder, bool shares_files)
      : options_(options),
        stats_(stats),
        connections_(connections),
        tenants_(tenants),
        lender_(lender),
        responder_(responder),
        shares_files_(shares_files) {}

  // Queues the reply, if the request takes one. A refused request is a reply like any other; false is a
  // breach of the protocol, which costs the connection. The connection may have turned into a lane.
  bool dispatch(Connection& connection, const wire::Frame& frame);

  // Queues the replies to the grants whose allocation has ended, and returns the ids of their connections.
  std::vector<std::uint64_t> answer_pending_grants();

 private:
  bool dispatch_without_session(Connection& connection, const wire::Frame& frame);
  bool dispatch_in_session(Connection& connection, Tenant& tenant, const wire::Frame& frame);

  Result<wire::Opened> open(Connection& connection, const wire::Open& request);
  Result<wire::Opened> resume(Connection& connection, const wire::Resume& request);
  void grant_slab(Connection& connection, Tenant& tenant, std::uint64_t bytes);
  bool answer_pending_grant(Connection& connection);
  Status attach_lane(Connection& connection, const wire::AttachLane& request);
  static Result<wire::QueueEndpoint> connect_queues(Tenant& tenant, const wire::ConnectQueues& request);
  bool watch(Tenant& tenant, const wire::Watch& request);
  void ask_extension(Connection& connection, const wire::AskExtension& request);

  const NodeOptions& options_;
  NodeStats& stats_;
  Connections& connections_;
  Tenants& tenants_;
  Lender& lender_;
  Responder& responder_;
  bool shares_files_;
  std::vector<std::uint64_t> awaiting_grants_;  // Connections, some of which may have closed.
};

}  // namespace farheap
