#include "transport/server/dispatcher.h"

#include <algorithm>

#include "core/channel/calibrated_policy.h"
#include "core/channel/instruction.h"
#include "transport/os/clock.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

using wire::Frame;
using wire::Type;

template <wire::Message T>
Frame reply_of(const T& message) {
  return {.body = wire::encode(message)};
}
Frame reply_of(Grant grant) { return {.body = wire::encode(grant.terms), .passed = std::move(grant.file)}; }
Frame reply_of(const Status& status) { return status.ok() ? Frame{} : refusal(status); }
template <typename T>
Frame reply_of(Result<T> result) {
  return result.ok() ? reply_of(std::move(*result)) : refusal(result.status());
}

// Decodes a request and hands it over. False if it does not decode.
template <typename Request>
bool take(const Frame& frame, auto handle) {
  const std::optional<Request> request = wire::decode<Request>(frame.body);
  if (request) handle(*request);
  return request.has_value();
}

// The same, and queues what the handler returns.
template <typename Request>
bool answer(Connection& connection, const Frame& frame, auto handle) {
  return take<Request>(frame,
                       [&](const Request& request) { connection.stream.queue(reply_of(handle(request))); });
}

std::string describe_peer(const Connection& connection) {
  const int socket = connection.stream.socket();
  if (connection.scheme != Scheme::kShm) return peer_address(socket).ip_text();
  return format_text("pid %d", peer_credentials(socket).pid);
}

wire::AreaList list_areas(const Tenant& tenant, std::uint64_t after) {
  wire::AreaList list;
  for (auto held = tenant.holdings.upper_bound(after);
       held != tenant.holdings.end() && list.ids.size() < wire::AreaList::kMaxIds; ++held) {
    list.ids.push_back(held->first);
  }
  return list;
}

Area* held_region(const Tenant& tenant, std::uint64_t id) {
  const auto held = tenant.holdings.find(id);
  return held != tenant.holdings.end() && held->second.area->is_region ? held->second.area.get() : nullptr;
}

Status too_many_channels() {
  return {Error::kBusy, format_text("a client has at most %zu channels open; close one", kMaxChannels)};
}

Status superseded() {
  return {Error::kDisconnected, "the session has been resumed since this request was made"};
}

}  // namespace

Frame refusal(const Status& failure) {
  return {.error = failure.error(), .body = failure.message().substr(0, kMaxExtensionBytes)};
}

bool Dispatcher::dispatch(Connection& connection, const Frame& frame) {
  if (frame.type == Type::kQueryStats) {
    return answer<wire::QueryStats>(connection, frame, [&](auto&) { return tenants_.stats(); });
  }
  if (frame.type == Type::kResume) {
    return answer<wire::Resume>(connection, frame,
                                [&](auto& request) { return resume(connection, request); });
  }
  Tenant* const tenant = tenants_.find(connection.session);
  return tenant != nullptr ? dispatch_in_session(connection, *tenant, frame)
                           : dispatch_without_session(connection, frame);
}

bool Dispatcher::dispatch_without_session(Connection& connection, const Frame& frame) {
  switch (frame.type) {
    case Type::kOpen:
      return answer<wire::Open>(connection, frame, [&](auto& request) { return open(connection, request); });
    case Type::kAttachLane:
      return !connection.stream.has_input() && take<wire::AttachLane>(frame, [&](auto& request) {
        if (Status status = attach_lane(connection, request); !status.ok())
          connection.stream.queue(refusal(status));
      });
    default: return false;
  }
}

bool Dispatcher::dispatch_in_session(Connection& connection, Tenant& tenant, const Frame& frame) {
  switch (frame.type) {
    case Type::kConnectQueues:
      return answer<wire::ConnectQueues>(connection, frame,
                                         [&](auto& request) { return connect_queues(tenant, request); });
    case Type::kSetLeaving:
      return take<wire::SetLeaving>(frame, [&](auto& request) { tenant.leaving = request.leaving; });
    case Type::kGoodbye:
      return answer<wire::Goodbye>(connection, frame, [&](auto&) {
        tenants_.end(tenant);
        connections_.set_deadline(connection, deadline_in(options_.handshake_timeout));
        return Status{};
      });
    case Type::kGrantSlab:
      return take<wire::GrantSlab>(frame,
                                   [&](auto& request) { grant_slab(connection, tenant, request.bytes); });
    case Type::kRelease:
      return take<wire::Release>(frame, [&](auto& request) { lender_.release(tenant, request.area); });
    case Type::kListAreas:
      return answer<wire::ListAreas>(connection, frame,
                                     [&](auto& request) { return list_areas(tenant, request.after); });
    case Type::kOpenRegion:
      return answer<wire::OpenRegion>(connection, frame, [&](auto& request) {
        return lender_.open_region(tenant, request.region, connection.is_admin);
      });
    case Type::kRemoveRegion:
      return answer<wire::RemoveRegion>(connection, frame,
                                        [&](auto& request) { return lender_.remove_region(request.name); });
    case Type::kWatch: {
      const std::optional<wire::Watch> request = wire::decode<wire::Watch>(frame.body);
      return request && watch(tenant, *request);
    }
    case Type::kUnwatch:
      return take<wire::Unwatch>(frame, [&](auto& request) {
        std::erase_if(tenant.watches, [&](const wire::Watch& each) { return each.tag == request.tag; });
      });
    case Type::kWake:
      return take<wire::Wake>(frame, [&](auto& request) {
        if (Area* region = held_region(tenant, request.area)) tenants_.on_watched_area_changed(*region);
      });
    case Type::kAskExtension:
      return take<wire::AskExtension>(frame, [&](auto& request) { ask_extension(connection, request); });
    case Type::kNewsSeen:
      connection.news_unseen = false;
      tenants_.send_news(connection);
      return frame.body.empty();
    default: return false;
  }
}

Result<wire::Opened> Dispatcher::open(Connection& connection, const wire::Open& request) {
  TenantProfile profile{.name = request.name.substr(0, kMaxNameBytes),
                        .address = describe_peer(connection),
                        .observer = request.observer};
  if (request.wants_verbs) {
    if (connection.scheme != Scheme::kRdma) {
      return Status{Error::kUnsupported,
                    "it does not serve rdma at this address; use tcp://, or give the node --listen rdma://"};
    }
    auto domain = responder_.create_domain(local_address(connection.stream.socket()));
    if (!domain.ok()) return within(domain.status(), "on the node");
    profile.medium = wire::Medium::kVerbs;
    profile.domain = std::move(*domain);
  }
  if (connection.scheme == Scheme::kShm) {
    profile.medium = shares_files_ ? wire::Medium::kFiles : wire::Medium::kStream;
  } else {
    const auto cap = std::chrono::duration_cast<std::chrono::milliseconds>(options_.max_hold);
    profile.hold = std::chrono::milliseconds{std::min<std::uint64_t>(request.hold_ms, cap.count())};
    detect_dead_peer(connection.stream.socket(), profile.hold);
  }
  const Result<Tenant*> tenant = tenants_.create(std::move(profile));
  if (!tenant.ok()) return tenant.status();
  return tenants_.attach(**tenant, connection);
}

Result<wire::Opened> Dispatcher::resume(Connection& connection, const wire::Resume& request) {
  const Result<Tenant*> found = tenants_.redeem(request.ticket);
  if (!found.ok()) return found.status();
  Tenant& tenant = **found;
  if (connection.session != 0 && connection.session != tenant.id()) {
    return Status{Error::kInvalid, "a connection carries one session"};
  }
  if (request.ticket.epoch <= tenant.ticket.epoch) return superseded();
  tenant.ticket.epoch = request.ticket.epoch;
  tenant.leaving = false;
  if (connection.scheme != Scheme::kShm) detect_dead_peer(connection.stream.socket(), tenant.profile.hold);
  return tenants_.attach(tenant, connection);
}

void Dispatcher::grant_slab(Connection& connection, Tenant& tenant, std::uint64_t bytes) {
  Result<Grant> grant = lender_.grant_slab(tenant, bytes);
  if (!grant.ok() || tenant.profile.medium != wire::Medium::kFiles)
    return connection.stream.queue(reply_of(std::move(grant)));
  // A page of a memory file is charged to the cgroup that touches it first, which must not be the client's.
  const std::uint64_t slab = grant->terms.id;
  connection.pending_grant = Connection::PendingGrant{.slab = slab, .reply = reply_of(std::move(*grant))};
  awaiting_grants_.push_back(connection.id);
}

std::vector<std::uint64_t> Dispatcher::answer_pending_grants() {
  std::vector<std::uint64_t> answered;
  for (const std::uint64_t id : std::exchange(awaiting_grants_, {})) {
    if (Connection* const connection = connections_.find(id))
      (answer_pending_grant(*connection) ? answered : awaiting_grants_).push_back(id);
  }
  return answered;
}

bool Dispatcher::answer_pending_grant(Connection& connection) {
  // The connection has taken no request since, so its session still holds the slab.
  Tenant* const tenant = tenants_.find(connection.session);
  CHECK(tenant != nullptr && connection.pending_grant.has_value());
  Connection::PendingGrant& grant = *connection.pending_grant;
  switch (tenant->holdings.at(grant.slab).area->backing->allocation()) {
    case Backing::Allocation::kUnfinished: return false;
    case Backing::Allocation::kComplete: connection.stream.queue(std::move(grant.reply)); break;
    case Backing::Allocation::kFailed:
      lender_.release(*tenant, grant.slab);
      connection.stream.queue(refusal(
          {Error::kNoRoom, "its host has no memory left for a slab; add a node, or free memory there"}));
      break;
  }
  connection.pending_grant.reset();
  return true;
}

Status Dispatcher::attach_lane(Connection& connection, const wire::AttachLane& request) {
  const Result<Tenant*> found = tenants_.redeem(request.ticket);
  if (!found.ok()) return found.status();
  Tenant& tenant = **found;
  if (request.ticket.epoch != tenant.ticket.epoch) return superseded();
  if (tenant.profile.medium != wire::Medium::kStream)
    return {Error::kUnsupported, "this session takes no lanes"};
  std::erase_if(tenant.lanes, [&](std::uint64_t id) { return connections_.lanes().find(id) == nullptr; });
  if (tenant.lanes.size() >= 2 * kMaxChannels) return too_many_channels();

  connection.stream.queue(Frame{});
  connections_.flush(connection);
  // A socket that cannot take the reply at once gets a lane out of step, which harms only its owner.
  const Lane::Owner owner{.session = tenant.id(), .channel = request.channel, .urgent = request.urgent};
  tenant.lanes.push_back(connection.id);
  connections_.turn_into_lane(connection.id,
                              std::make_unique<Lane>(connection.stream.take_socket(), owner, tenant.holdings,
                                                     make_policy(options_.notify_policy), tenants_, stats_,
                                                     connections_.lanes().lock()));
  return {};
}

Result<wire::QueueEndpoint> Dispatcher::connect_queues(Tenant& tenant, const wire::ConnectQueues& request) {
  if (tenant.profile.medium != wire::Medium::kVerbs)
    return Status{Error::kUnsupported, "this session takes no queue pairs"};
  std::erase_if(tenant.queue_pairs, [&](const auto& entry) {
    return entry.first == request.channel || std::ranges::count(request.live_channels, entry.first) == 0;
  });
  if (tenant.queue_pairs.size() >= kMaxChannels) return too_many_channels();
  Result<ProtectionDomain::Connection> connected = tenant.profile.domain->connect(request.client);
  if (!connected.ok()) return within(connected.status(), "on the node");
  return tenant.queue_pairs.emplace(request.channel, std::move(*connected)).first->second.queues.endpoint();
}

bool Dispatcher::watch(Tenant& tenant, const wire::Watch& request) {
  Area* const region = held_region(tenant, request.area);
  if (region == nullptr || tenant.watches.size() >= kMaxWatches ||
      check_word(region->bytes, request.offset) != Error::kNone) {
    return false;
  }
  tenant.watches.push_back(request);
  region->watchers.insert(tenant.id());
  tenants_.on_watched_area_changed(*region);
  return true;
}

void Dispatcher::ask_extension(Connection& connection, const wire::AskExtension& request) {
  NodeExtension* const extension = tenants_.extension();
  if (extension == nullptr)
    return connection.stream.queue(refusal({Error::kUnsupported, "it takes no such requests"}));
  connection.awaits_extension = true;
  extension->on_request(RequestId{connection.id}, connection.session, connection.is_admin, request.text);
}

}  // namespace farheap
