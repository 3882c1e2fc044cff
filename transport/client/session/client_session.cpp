#include "transport/client/session/client_session.h"

#include "transport/channels/rdma/rdma_channel.h"
#include "transport/channels/shm/shm_channel.h"
#include "transport/channels/tcp/tcp_channel.h"
#include "transport/client/session/handshake.h"

namespace farheap {
namespace {

std::string label_of(const NodeUrl& url) { return "node " + to_string(url); }

}  // namespace

Result<std::unique_ptr<Session>> Session::connect(const NodeUrl& url, const SessionOptions& options,
                                                  Instant deadline) {
  SocketAddress address;
  Result<Link> link = reach(url, options, deadline, address);
  if (!link.ok()) return within(link.status(), label_of(url));
  auto session = std::make_unique<ClientSession>(url, address, options, std::move(*link));
  if (Status status = session->open(deadline); !status.ok()) return status;
  return std::unique_ptr<Session>{std::move(session)};
}

Result<NodeStats> query_node(const NodeUrl& url, const SessionOptions& options, Instant deadline) {
  SocketAddress address;
  Result<Link> link = reach(url, options, deadline, address);
  if (!link.ok()) return within(link.status(), label_of(url));
  Result<NodeStats> stats = link->call(wire::QueryStats{}, deadline);
  if (!stats.ok()) return within(stats.status(), label_of(url));
  return stats;
}

ClientSession::ClientSession(NodeUrl url, const SocketAddress& address, SessionOptions options, Link link)
    : url_(std::move(url)),
      label_(label_of(url_)),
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

Result<Descriptor> ClientSession::open_lane(const wire::AttachLane& request, Instant deadline) {
  Result<Link> link = reach(address_, options_, deadline);
  if (!link.ok()) return named(link.status());
  if (const Result<wire::Empty> reply = link->call(request, deadline); !reply.ok())
    return named(reply.status());
  return link->stream().take_socket();
}

Result<std::unique_ptr<Channel>> ClientSession::open_tcp_channel(Instant deadline) {
  const std::uint32_t channel = ++last_channel_;
  Result<Descriptor> urgent = open_lane({.ticket = ticket_, .channel = channel, .urgent = true}, deadline);
  if (!urgent.ok()) return urgent.status();
  Result<Descriptor> bulk = open_lane({.ticket = ticket_, .channel = channel, .urgent = false}, deadline);
  if (!bulk.ok()) return bulk.status();
  return make_tcp_channel(std::move(*urgent), std::move(*bulk));
}

Result<std::unique_ptr<Channel>> ClientSession::open_channel(Instant deadline) {
  if (Status status = check_connected(); !status.ok()) return status;
  if (medium_ == wire::Medium::kFiles) return make_shm_channel(shared_areas_);
  if (medium_ == wire::Medium::kVerbs) return open_rdma_channel(deadline);
  return open_tcp_channel(deadline);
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
  Result<Link> fresh = keeps_link ? Link{} : reach(address_, options_, deadline);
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

}  // namespace farheap
