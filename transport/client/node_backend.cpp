#include "transport/client/node_backend.h"

#include <algorithm>
#include <functional>

#include "core/store/slots/packing.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

// One thread serves all nodes, so where there are others a silent one is soon left for later.
constexpr Duration kResumePatience = milliseconds{250};
constexpr Duration kRequestPatience = milliseconds{1000};
constexpr Duration kConnectPatience = milliseconds{3000};
constexpr Duration kMaxPatience = milliseconds{10000};

static_assert(Packing::kMinPages * kPageBytes >= kMinSlabBytes);

// Staging for all nodes together takes half of the 8 MiB that an ordinary user may lock.
constexpr std::size_t kStagedPages = 4 * kMiB / kPageBytes;
constexpr std::size_t kMaxStagedPagesPerNode = kMiB / kPageBytes;

}  // namespace

NodeBackend::NodeBackend(NodeId id, BackendContext& context, Peers& peers, NodeUrl url)
    : Backend(id, context), peers_(peers), url_(std::move(url)) {
  list();
}

NodeBackend::~NodeBackend() { leave(); }

Instant NodeBackend::deadline(Duration least) const {
  const bool alone = context().node_count == 1 && !context().spills;
  const Duration wanted = alone ? kMaxPatience : std::max(least, patience_);
  // Room on the disk is granted by this same thread, and must come before the store gives up.
  return deadline_in(std::min(wanted, context().spills ? context().timeout / 4 : context().timeout));
}

void NodeBackend::set_standing(Standing standing, std::uint64_t host) {
  standing_ = standing;
  if (std::exchange(host_, host) != host) listed_as_.reset();
  list();
}

void NodeBackend::list() {
  Standing standing = alias_of_ ? Standing::kShunned : standing_;
  // A node that was drained and has ended may be started again, and is then found by connecting.
  const bool has_ended = session_ == nullptr || (session_->broken() && slabs_ == 0);
  if (!has_ended && session_->node().draining) standing = Standing::kDraining;
  if (std::exchange(listed_as_, standing) == standing) return;
  post({.kind = NodeEvent::Kind::kListed, .text = name(), .standing = standing, .host = host_});
}

void NodeBackend::reassign(const NodeUrl& url) {
  CHECK(slabs_ == 0);
  const std::lock_guard lock(mutex());
  if (session_ != nullptr) {
    session_->set_leaving(true);
    lose_session(name() + " has left its pool");
  }
  url_ = url;
  standing_ = Standing::kActive;
  alias_of_.reset();
  listed_as_.reset();
}

void NodeBackend::leave() {
  const std::unique_lock lock(mutex(), std::try_to_lock);
  if (lock.owns_lock() && session_ != nullptr) session_->set_leaving(true);
}

void NodeBackend::step() {
  bool has_bulletin = false;
  while (session_ != nullptr) {
    const std::optional<Notice> notice = session_->take_notice();
    if (!notice) break;
    has_bulletin |= notice->kind == Notice::Kind::kBulletin;
  }
  watch();
  if (alias_of_ && !peers_.reach(*alias_of_, *this)) alias_of_.reset();
  list();
  if (has_bulletin) peers_.on_bulletin(std::string(session_->bulletin()));
}

// Follows the session's descriptor, and tells the store of a break.
void NodeBackend::watch() {
  const int descriptor = session_ != nullptr ? session_->descriptor() : -1;
  if (descriptor != watched_) unwatch();
  if (descriptor != watched_ && context().mailbox.control().add(descriptor, EPOLLIN, 0).ok())
    watched_ = descriptor;
  if (session_ != nullptr && session_->broken() && !std::exchange(told_of_break_, true)) {
    post({.kind = NodeEvent::Kind::kBroken});
  }
}

void NodeBackend::unwatch() {
  if (watched_ >= 0) context().mailbox.control().remove(std::exchange(watched_, -1));
}

Result<std::unique_ptr<Channel>> NodeBackend::connect() {
  former_.reset();
  Result<std::unique_ptr<Channel>> channel = open_channel();
  if (channel.status().error() == Error::kTimedOut) {
    patience_ = std::min(2 * std::max(patience_, kResumePatience), kMaxPatience);
  }
  return channel.ok() ? stage(std::move(*channel)) : std::move(channel);
}

Result<std::unique_ptr<Channel>> NodeBackend::stage(std::unique_ptr<Channel> channel) const {
  if (cipher_ == nullptr && !channel->limits().needs_registration) return channel;
  const std::size_t records = std::clamp<std::size_t>(kStagedPages / context().node_count,
                                                      StagedChannel::kMinRecords, kMaxStagedPagesPerNode);
  return StagedChannel::create(std::move(channel), cipher_, records);
}

Result<std::unique_ptr<Channel>> NodeBackend::open_channel() {
  if (session_ != nullptr && (needs_resume_ || session_->broken())) {
    if (Status resumed = resume(); !resumed.ok()) return resumed;
  }
  former_.reset();
  if (session_ == nullptr) {
    if (Status opened = open_session(); !opened.ok()) return opened;
  }
  needs_resume_ = true;
  told_of_break_ = false;
  watch();
  if (!session_->bulletin().empty()) peers_.on_bulletin(std::string(session_->bulletin()));
  list();
  return session_->open_channel(deadline(kRequestPatience));
}

// Also succeeds if the node has no session to resume.
Status NodeBackend::resume() {
  unwatch();
  Status resumed = session_->resume(deadline(kResumePatience));
  if (resumed.error() != Error::kNotFound) return resumed;
  lose_session(resumed.message());
  return {};
}

Status NodeBackend::open_session() {
  const SessionOptions options{
      .key = context().key, .hold = context().timeout, .name = context().client_name};
  Result<std::unique_ptr<Session>> session = Session::connect(url_, options, deadline(kConnectPatience));
  if (!session.ok()) return session.status();
  if (peers_.reach((*session)->node().incarnation, *this)) {
    alias_of_ = (*session)->node().incarnation;
    (*session)->set_leaving(true);
    return {Error::kExists, name() + " is another name for a node that is already in use"};
  }
  const Result<PageCipher*> cipher = context().sealing.for_node(peer_address((*session)->descriptor()));
  if (!cipher.ok()) {
    (*session)->set_leaving(true);
    return cipher.status();
  }
  cipher_ = *cipher;
  session_ = std::move(*session);
  return {};
}

void NodeBackend::lose_session(std::string cause) {
  unwatch();
  // If there is a former session already, the store never had a channel of this one.
  if (former_ == nullptr) former_ = std::move(session_);
  session_.reset();
  slabs_ = 0;
  needs_resume_ = false;
  post({.kind = NodeEvent::Kind::kEmptied, .text = std::move(cause)});
}

Result<RemoteArea> NodeBackend::grant(std::uint64_t bytes) {
  if (session_ == nullptr || session_->broken()) return Status{Error::kDisconnected, name()};
  Result<RemoteArea> area = session_->grant_slab(bytes, deadline(kRequestPatience));
  if (area.ok()) ++slabs_;
  holds_for_absent_ = false;
  if (area.status().error() == Error::kNoRoom && session_->query_stats(deadline(kRequestPatience)).ok()) {
    // No other client's going would lift a quota.
    const NodeStats& node = session_->node();
    holds_for_absent_ = node.held_clients > 0 && node.used_bytes + bytes > node.capacity_bytes;
  }
  if (area.ok() || !session_->broken()) return area;
  patience_ = std::min(2 * std::max(patience_, kRequestPatience), kMaxPatience);
  return Status{Error::kDisconnected, area.status().message()};
}

// The store may release slabs of a session that is gone, but not after it has asked a new one for any.
void NodeBackend::release(const RemoteArea& area) {
  if (slabs_ == 0) return;
  --slabs_;
  session_->release(area);
}

void NodeBackend::annotate(NodeEvent& event) const {
  if (session_ == nullptr) return;
  const NodeStats& node = session_->node();
  event.record_bytes = cipher_ != nullptr ? cipher_->record_bytes() : kPageBytes;
  event.holds_for_absent = holds_for_absent_;
  event.host = std::hash<std::string>()(node.host);
  event.free_bytes = node.capacity_bytes - std::min(node.capacity_bytes, node.used_bytes);
}

}  // namespace farheap
