#include "transport/client/session/client_session.h"

#include "transport/channels/rdma/rdma_channel.h"
#include "transport/channels/shm/shm_channel.h"
#include "transport/channels/tcp/tcp_channel.h"
#include "transport/client/session/handshake.h"
#include "transport/client/session/private_node.h"

namespace farheap {
namespace {

constexpr const char* kPrivateLabel = "the private node";

std::string label_of(const NodeUrl& url) { return "node " + to_string(url); }

Result<std::unique_ptr<Session>> opened(std::unique_ptr<ClientSession> session, Instant deadline) {
  if (Status status = session->open(deadline); !status.ok()) return status;
  return std::unique_ptr<Session>{std::move(session)};
}

}  // namespace

Result<std::unique_ptr<Session>> Session::connect(const NodeUrl& url, const SessionOptions& options,
                                                  Instant deadline) {
  SocketAddress address;
  Result<Link> link = reach(url, options, deadline, address);
  if (!link.ok()) return within(link.status(), label_of(url));
  return opened(std::make_unique<ClientSession>(url, address, options, std::move(*link)), deadline);
}

Result<std::unique_ptr<Session>> Session::connect_private(const std::string& command_path,
                                                          const SessionOptions& options, Instant deadline) {
  const SessionOptions keyless{.name = options.name, .observer = options.observer};
  Result<Descriptor> socket = launch_private_node(command_path);
  if (!socket.ok()) return within(socket.status(), kPrivateLabel);
  Result<Link> link = greet(std::move(*socket), keyless, deadline);
  if (!link.ok()) return within(link.status(), kPrivateLabel);
  const NodeUrl url{.scheme = Scheme::kShm, .path = "private"};
  return opened(std::make_unique<ClientSession>(url, std::nullopt, keyless, std::move(*link)), deadline);
}

Result<NodeStats> query_node(const NodeUrl& url, const SessionOptions& options, Instant deadline) {
  SocketAddress address;
  Result<Link> link = reach(url, options, deadline, address);
  if (!link.ok()) return within(link.status(), label_of(url));
  Result<NodeStats> stats = link->call(wire::QueryStats{}, deadline);
  if (!stats.ok()) return within(stats.status(), label_of(url));
  return stats;
}

ClientSession::ClientSession(NodeUrl url, std::optional<SocketAddress> address, SessionOptions options,
                             Link link)
    : url_(std::move(url)),
      label_(address ? label_of(url_) : kPrivateLabel),
      address_(address),
      options_(std::move(options)),
      link_(std::move(link)) {}

Status ClientSession::open(Instant deadline) {
  const auto hold = std::chrono::ceil<std::chrono::milliseconds>(options_.hold);
  const wire::Open request{.name = options_.name.substr(0, kMaxNameBytes),
                           .hold_ms = static_cast<std::uint64_t>(hold.count()),
                           .observer = options_.observer,
                           .wants_verbs = url_.scheme == Scheme::kRdma};
  Result<wire::Opened> reply = call(request, deadline);
  if (!reply.ok()) return reply.status();
  medium_ = reply->medium;
  const bool passes_files = medium_ == wire::Medium::kFiles && url_.scheme == Scheme::kShm;
  if (!passes_files && medium_ != (request.wants_verbs ? wire::Medium::kVerbs : wire::Medium::kStream)) {
    return named(link_.fail_as_malformed());
  }
  if (passes_files) shared_areas_ = std::make_shared<SharedAreas>();
  take_over(std::move(*reply));
  return {};
}

void ClientSession::take_over(wire::Opened opened) {
  ticket_ = opened.ticket;
  node_ = std::move(opened.stats);
  watches_.clear();
  hear_news(node_.draining, std::move(opened.bulletin));
}

Status ClientSession::check_connected() const {
  return broken() ? named({Error::kDisconnected, "the connection is lost"}) : Status{};
}

Result<NodeStats> ClientSession::query_stats(Instant deadline) {
  Result<NodeStats> stats = call(wire::QueryStats{}, deadline);
  if (stats.ok()) node_ = *stats;
  return stats;
}

Result<std::string> ClientSession::ask_extension(std::string_view request, Instant deadline) {
  if (request.size() > kMaxExtensionBytes) return named({Error::kInvalid, "the request is too long"});
  Result<wire::Text> reply = call(wire::AskExtension{{std::string{request}}}, deadline);
  if (!reply.ok()) return reply.status();
  return std::move(reply->text);
}

Result<Link> ClientSession::dial(Instant deadline) {
  if (url_.scheme != Scheme::kShm) {
    Result<Link> link = reach(*address_, options_, deadline);
    if (!link.ok()) return named(link.status());
    return link;
  }
  // Asking the node needs neither its path nor the user id that first connected.
  Descriptor socket;
  if (const Result<wire::Empty> reply = call(wire::Dial{}, deadline, &socket); !reply.ok())
    return reply.status();
  if (!socket.valid())
    return named({Error::kSystem, "no descriptor is left for a connection; raise `ulimit -n`"});
  return Link{std::move(socket)};
}

Result<Descriptor> ClientSession::open_lane(const wire::AttachLane& request, Instant deadline) {
  Result<Link> link = dial(deadline);
  if (!link.ok()) return link.status();
  if (const Result<wire::Empty> reply = link->call(request, deadline); !reply.ok())
    return named(reply.status());
  return link->stream().exchange_socket({});
}

Result<ClientSession::Lanes> ClientSession::open_lanes(const wire::Ticket& ticket, Instant deadline) {
  const std::uint32_t channel = ++last_channel_;
  Result<Descriptor> urgent = open_lane({.ticket = ticket, .channel = channel, .urgent = true}, deadline);
  if (!urgent.ok()) return urgent.status();
  Result<Descriptor> bulk = open_lane({.ticket = ticket, .channel = channel, .urgent = false}, deadline);
  if (!bulk.ok()) return bulk.status();
  return Lanes{std::move(*urgent), std::move(*bulk)};
}

Result<std::unique_ptr<Channel>> ClientSession::open_channel(Instant deadline) {
  if (Status status = check_connected(); !status.ok()) return status;
  if (medium_ == wire::Medium::kFiles) return make_shm_channel(shared_areas_);
  if (medium_ == wire::Medium::kVerbs) return open_rdma_channel(deadline);
  Result<Lanes> lanes = inherited_lanes_ ? std::move(*inherited_lanes_) : open_lanes(ticket_, deadline);
  inherited_lanes_.reset();
  if (!lanes.ok()) return lanes.status();
  return make_tcp_channel(std::move(lanes->urgent), std::move(lanes->bulk));
}

Result<std::unique_ptr<Channel>> ClientSession::open_rdma_channel(Instant deadline) {
  std::erase_if(rdma_channels_, [](const auto& entry) { return entry.second.expired(); });
  wire::ConnectQueues request{.channel = ++last_channel_};
  for (const auto& [number, lifetime] : rdma_channels_) request.live_channels.push_back(number);
  const RdmaChannelOptions options{.verbs = options_.verbs,
                                   .local = local_address(link_.socket()),
                                   .notify_policy = options_.notify_policy,
                                   .exchange =
                                       [&](const wire::QueueEndpoint& client) {
                                         request.client = client;
                                         return link_.call(request, deadline);
                                       },
                                   .lifetime = std::make_shared<bool>()};
  rdma_channels_[request.channel] = options.lifetime;
  Result<std::unique_ptr<Channel>> channel = make_rdma_channel(options);
  if (!channel.ok()) return named(channel.status());
  return channel;
}

Status ClientSession::resume(Instant deadline) {
  inherited_lanes_.reset();
  Status status = reattach(deadline);
  if (status.ok()) status = settle_account(deadline);
  if (!status.ok()) link_.mark_late();
  return status;
}

Status ClientSession::reattach(Instant deadline) {
  ++ticket_.epoch;
  const wire::Resume request{.ticket = ticket_};
  // Closing a Unix socket would end the session, so one that was only slow is kept.
  const bool keeps_link = url_.scheme == Scheme::kShm && (link_.good() || link_.late());
  if (!keeps_link && !address_) return named({Error::kNotFound, "it has ended, and what it held is lost"});
  Result<Link> fresh = keeps_link ? Link{} : reach(*address_, options_, deadline);
  if (!fresh.ok()) return named(fresh.status());
  Result<wire::Opened> reply = (keeps_link ? link_ : *fresh).call(request, deadline);
  if (!reply.ok()) return named(reply.status());
  if (!keeps_link) link_ = std::move(*fresh);
  link_.drop_unasked();
  take_over(std::move(*reply));
  if (leaving_) set_leaving(true);
  return {};
}

void ClientSession::set_leaving(bool leaving) {
  leaving_ = leaving;
  link_.tell(wire::SetLeaving{.leaving = leaving});
}

Status ClientSession::goodbye(Instant deadline) {
  const Result<wire::Empty> reply = call(wire::Goodbye{}, deadline);
  link_ = {};
  return reply.status();
}

Result<std::vector<Descriptor>> ClientSession::prepare_child(Instant deadline) {
  child_.reset();
  Result<Link> link = dial(deadline);
  if (!link.ok()) return link.status();
  Result<wire::Ticket> ticket = call(wire::Clone{}, deadline);
  if (!ticket.ok()) return ticket.status();
  ++ticket->epoch;
  Result<wire::Opened> reply = link->call(wire::Resume{.ticket = *ticket, .leaving = true}, deadline);
  // It is the child's session that the node has given up, not this one.
  if (reply.status().error() == Error::kNotFound) return named({Error::kTimedOut, "a fork took too long"});
  if (!reply.ok()) return named(reply.status());

  std::vector<Descriptor> descriptors;
  descriptors.push_back(link->stream().exchange_socket({}));
  if (medium_ == wire::Medium::kStream) {
    Result<Lanes> lanes = open_lanes(*ticket, deadline);
    if (!lanes.ok()) return lanes.status();
    descriptors.push_back(std::move(lanes->urgent));
    descriptors.push_back(std::move(lanes->bulk));
  } else if (medium_ == wire::Medium::kFiles) {
    if (Status status = shared_areas_->duplicate_files(descriptors); !status.ok()) return named(status);
  }
  child_ = {.link = std::move(*link), .opened = std::move(*reply)};
  return descriptors;
}

Status ClientSession::become_child(std::vector<Descriptor> descriptors) {
  forget();
  const std::size_t sockets = medium_ == wire::Medium::kStream ? 3 : 1;
  if (!child_ || descriptors.size() < sockets)
    return named({Error::kInvalid, "a fork child did not get its connections"});
  if (medium_ == wire::Medium::kStream)
    inherited_lanes_ = {std::move(descriptors[1]), std::move(descriptors[2])};
  if (medium_ == wire::Medium::kFiles) {
    if (Status status = shared_areas_->adopt_files(std::span{descriptors}.subspan(1)); !status.ok())
      return named(status);
  }
  link_ = std::move(child_->link);
  link_.stream().exchange_socket(std::move(descriptors[0]));
  std::erase_if(held_, [](const auto& entry) { return entry.second.is_region; });
  rdma_channels_.clear();
  take_over(std::move(child_->opened));
  child_.reset();
  set_leaving(false);
  return {};
}

void ClientSession::forget() {
  link_.stream().forget();
  link_ = {};
  if (shared_areas_ != nullptr) shared_areas_->forget_files();
  if (!inherited_lanes_) return;
  inherited_lanes_->urgent.release();
  inherited_lanes_->bulk.release();
}

}  // namespace farheap
