// A node's sessions from opening to end, and what it tells them unasked. The node's thread calls it.
#pragma once

#include <map>
#include <string>

#include "transport/server/connections.h"
#include "transport/server/lender.h"
#include "transport/server/node_options.h"

namespace farheap {

class Tenants final : public Lane::Host {
 public:
  Tenants(const NodeOptions& options, NodeStats& stats, Connections& connections, Lender& lender)
      : options_(options), stats_(stats), connections_(connections), lender_(lender) {}

  void set_extension(NodeExtension* extension) { extension_ = extension; }
  NodeExtension* extension() const { return extension_; }

  // `attach` must follow at once.
  Result<Tenant*> create(TenantProfile profile);
  Tenant* find(std::uint64_t id);
  // The session that a ticket speaks for, whatever its epoch.
  Result<Tenant*> redeem(const wire::Ticket& ticket);

  // Makes `connection` the session's only one: its other sockets and its queue pairs are destroyed.
  wire::Opened attach(Tenant& tenant, Connection& connection);
  // The session's control connection has closed: ends it, or holds it.
  void on_disconnected(Tenant& tenant);
  // Leaves the control connection open, with no session.
  void end(Tenant& tenant);

  // Ends the sessions whose hold is over.
  void expire(Instant now);
  Instant next_expiry() const { return next_expiry_; }

  NodeStats stats() const;
  std::vector<ClientInfo> clients() const;

  // Tells every session of the bulletin and of `draining`.
  void publish(std::string bulletin);
  const std::string& bulletin() const { return bulletin_; }
  void send_news(Connection& connection);

  void on_promotion(const Lane::Owner& owner, std::uint32_t number) override;
  void on_watched_area_changed(Area& area) override;

 private:
  void destroy_channels(Tenant& tenant);

  const NodeOptions& options_;
  NodeStats& stats_;
  Connections& connections_;
  Lender& lender_;
  NodeExtension* extension_ = nullptr;
  std::map<std::uint64_t, Tenant> tenants_;
  std::uint64_t last_id_ = 0;
  Instant next_expiry_ = kNever;
  std::string bulletin_;
  std::uint64_t news_version_ = 0;
};

}  // namespace farheap
