#include "transport/server/tenants.h"

#include <algorithm>

#include "core/settings/quantities.h"
#include "transport/channels/shm/shared_words.h"
#include "transport/os/clock.h"
#include "transport/os/entropy.h"

namespace farheap {

Result<Tenant*> Tenants::create(TenantProfile profile) {
  if (tenants_.size() >= options_.max_connections) {
    return Status{Error::kBusy, format_text("it has its limit of %zu sessions; raise --max-connections",
                                            options_.max_connections)};
  }
  Tenant& tenant = tenants_[++last_id_];
  tenant.ticket = {.incarnation = stats_.incarnation,
                   .session = last_id_,
                   .secret = random_value<decltype(wire::Ticket::secret)>()};
  tenant.profile = std::move(profile);
  return &tenant;
}

Tenant* Tenants::find(std::uint64_t id) {
  const auto found = tenants_.find(id);
  return found != tenants_.end() ? &found->second : nullptr;
}

Result<Tenant*> Tenants::redeem(const wire::Ticket& ticket) {
  if (ticket.incarnation != stats_.incarnation) {
    return Status{Error::kNotFound, "it has restarted, and what it held is lost"};
  }
  Tenant* const tenant = find(ticket.session);
  if (tenant == nullptr) {
    return Status{Error::kNotFound,
                  "it has given this client up after losing touch with it, and what it held is lost"};
  }
  const auto& secret = tenant->ticket.secret;
  // One comparison, so that its time says nothing of how much was right.
  if (((secret[0] ^ ticket.secret[0]) | (secret[1] ^ ticket.secret[1])) != 0) {
    ++stats_.refusals;
    return Status{Error::kDenied, "that session is another client's"};
  }
  return tenant;
}

wire::Opened Tenants::attach(Tenant& tenant, Connection& connection) {
  destroy_channels(tenant);
  if (tenant.connection != connection.id) connections_.close(tenant.connection);
  tenant.connection = connection.id;
  tenant.expiry = kNever;
  tenant.watches.clear();
  connection.session = tenant.id();
  connection.deadline = kNever;
  connection.news_version = news_version_;
  connection.news_unseen = false;
  return {.ticket = tenant.ticket, .medium = tenant.profile.medium, .stats = stats(), .bulletin = bulletin_};
}

void Tenants::on_disconnected(Tenant& tenant) {
  tenant.connection = 0;
  if (tenant.leaving || tenant.profile.hold == Duration::zero()) return end(tenant);
  tenant.expiry = deadline_in(tenant.profile.hold);
  next_expiry_ = std::min(next_expiry_, tenant.expiry);
}

void Tenants::destroy_channels(Tenant& tenant) {
  for (const std::uint64_t lane : tenant.lanes) connections_.close(lane);
  tenant.lanes.clear();
  tenant.queue_pairs.clear();
}

void Tenants::end(Tenant& tenant) {
  const std::uint64_t id = tenant.id();
  destroy_channels(tenant);
  while (!tenant.holdings.empty()) lender_.release(tenant, tenant.holdings.begin()->first);
  if (Connection* connection = connections_.find(tenant.connection)) connection->session = 0;
  tenants_.erase(id);
  if (extension_ != nullptr) extension_->on_session_end(id);
}

void Tenants::expire(Instant now) {
  if (now < next_expiry_) return;
  next_expiry_ = kNever;
  for (auto next = tenants_.begin(); next != tenants_.end();) {
    Tenant& tenant = (next++)->second;
    if (tenant.expiry > now) {
      next_expiry_ = std::min(next_expiry_, tenant.expiry);
      continue;
    }
    if (tenant.slab_bytes > 0) {
      log_line("client '%s' at %s has not come back; taking back its %s", tenant.profile.name.c_str(),
               tenant.profile.address.c_str(), format_size(tenant.slab_bytes).c_str());
    }
    end(tenant);
  }
}

NodeStats Tenants::stats() const {
  NodeStats stats = stats_;
  stats.connections = connections_.count();
  for (const auto& [id, tenant] : tenants_) {
    if (tenant.profile.observer) continue;
    ++stats.clients;
    if (tenant.connection == 0) ++stats.held_clients;
  }
  return stats;
}

std::vector<ClientInfo> Tenants::clients() const {
  std::vector<ClientInfo> clients;
  for (const auto& [id, tenant] : tenants_) {
    if (tenant.profile.observer) continue;
    clients.push_back({.session = id,
                       .name = tenant.profile.name,
                       .address = tenant.profile.address,
                       .slab_bytes = tenant.slab_bytes,
                       .connected = tenant.connection != 0});
  }
  return clients;
}

void Tenants::publish(std::string bulletin) {
  bulletin_ = std::move(bulletin);
  ++news_version_;
  for (const auto& [id, tenant] : tenants_) {
    if (Connection* connection = connections_.find(tenant.connection)) send_news(*connection);
  }
}

void Tenants::send_news(Connection& connection) {
  if (connection.news_unseen || connection.news_version == news_version_) return;
  connection.news_unseen = true;
  connection.news_version = news_version_;
  connection.stream.queue(wire::News{.draining = stats_.draining, .bulletin = bulletin_});
  connections_.flush(connection);
}

void Tenants::on_promotion(const Lane::Owner& owner, std::uint32_t number) {
  for (const std::uint64_t id : find(owner.session)->lanes) {
    Lane* const lane = connections_.lanes().find(id);
    if (lane == nullptr || lane->owner().urgent || lane->owner().channel != owner.channel) continue;
    lane->promote(number);
    connections_.lanes().schedule(id);
  }
}

void Tenants::on_watched_area_changed(Area& area) {
  std::erase_if(area.watchers, [&](std::uint64_t id) {
    Tenant& tenant = *find(id);
    Connection* const connection = connections_.find(tenant.connection);
    if (connection == nullptr) return true;
    bool still_watching = false;
    std::erase_if(tenant.watches, [&](const wire::Watch& watch) {
      if (watch.area != area.id) return false;
      const std::uint64_t value = shared_word(area.data() + watch.offset).load(std::memory_order_seq_cst);
      if (value != watch.seen) connection->stream.queue(wire::Woken{.tag = watch.tag, .value = value});
      still_watching |= value == watch.seen;
      return value != watch.seen;
    });
    connections_.flush(*connection);
    return !still_watching;
  });
}

}  // namespace farheap
