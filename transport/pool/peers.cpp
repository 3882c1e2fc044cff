#include "transport/pool/peers.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "transport/os/clock.h"

namespace farheap {
namespace {

constexpr Duration kFirstRetryDelay = std::chrono::milliseconds{20};
constexpr Duration kLongestRetryDelay = std::chrono::seconds{1};

// A connection that has been silent this long is made afresh, rather than left to TCP's own back-off.
constexpr Duration kReconnectAfter = std::chrono::seconds{15};

// How long a peer that is not watched is kept after a proposer or learner last asked for it.
constexpr Duration kUnwantedLinkLifetime = std::chrono::seconds{2};

// On one grid of times, so that all of a member's heartbeat reads share a wake-up.
Instant next_beat_after(Instant now) {
  return now + kHeartbeatInterval - now.time_since_epoch() % kHeartbeatInterval;
}

void note_bulletin(const Session& session, std::vector<Membership>& announced) {
  if (Result<Membership> version = from_bulletin(session.bulletin()); version.ok()) {
    announced.push_back(std::move(*version));
  }
}

}  // namespace

Peers::Peers(MemberId self, PoolKeys keys, Poller& poller, std::shared_ptr<const Wakeup> wakeup)
    : self_(self), keys_(keys), poller_(poller), wakeup_(std::move(wakeup)), now_(monotonic_now()) {}

Peers::Peer& Peers::want(const Member& member) {
  const auto [entry, is_new] = peers_.try_emplace(member.id);
  Peer& peer = entry->second;
  if (is_new) {
    peer.member = member;
    peer.heard_at = now_;
  }
  peer.wanted_at = now_;
  return peer;
}

void Peers::follow(const Membership& known, bool leading) {
  if (known.version == known_.version && leading == leading_) return;
  known_ = known;
  leading_ = leading;
  for (auto& [id, peer] : peers_) peer.watched = false;
  for (const Member& member : known_.members) {
    if (leading || known_.is_acceptor(member.id)) want(member).watched = true;
  }
}

AcceptorLink* Peers::link_to(const Member& member) { return want(member).connection.link.get(); }

Health Peers::health_of(MemberId id) const {
  const auto found = peers_.find(id);
  return found == peers_.end() ? Health::kUnknown : found->second.health;
}

std::vector<Membership> Peers::poll(Instant now, std::span<const epoll_event> events) {
  // Time during which this process did not run says nothing about the others.
  const bool was_away = now - now_ > kSilenceLimit / 2;
  now_ = now;
  for (const epoll_event& event : events) {
    if (const auto found = peers_.find(MemberId{event.data.u64}); found != peers_.end())
      found->second.has_news = true;
  }
  std::vector<Membership> announced;
  for (auto& [id, peer] : peers_) {
    if (was_away) peer.heard_at = now;
    // Pairs with the release in the attempt's thread.
    if (peer.attempt && peer.attempt->finished.load(std::memory_order_acquire))
      finish_attempt(peer, announced);
    if (peer.connection.link) poll_connection(peer, announced);
    if (now - peer.heard_at > kSilenceLimit) peer.health = Health::kSilent;
    if (!peer.watched && now - peer.wanted_at > kUnwantedLinkLifetime) disconnect(peer);
  }
  std::erase_if(peers_, [now](const auto& entry) {
    const Peer& peer = entry.second;
    return !peer.watched && !peer.attempt && now - peer.wanted_at > kUnwantedLinkLifetime;
  });
  return announced;
}

void Peers::poll_connection(Peer& peer, std::vector<Membership>& announced) {
  Session& session = *peer.connection.session;
  AcceptorLink& link = *peer.connection.link;
  if (std::exchange(peer.has_news, false)) {
    link.poll();
    while (const std::optional<Notice> notice = session.take_notice()) {
      if (notice->kind == Notice::Kind::kBulletin) note_bulletin(session, announced);
    }
  }
  if (link.broken() || session.broken() || now_ - peer.heard_at > kReconnectAfter) {
    peer.health = Health::kSilent;
    disconnect(peer);
    peer.next_action = now_ + kFirstRetryDelay;
    return;
  }
  if (link.head_reads() > 0 && link.head().heartbeat != peer.heartbeat) {
    peer.heartbeat = link.head().heartbeat;
    peer.heard_at = now_;
    peer.health = Health::kAlive;
  }
  if (now_ >= peer.next_action && link.idle()) {
    link.add_read_head();
    link.post();
    peer.next_action = next_beat_after(now_);
  }
}

Instant Peers::prepare_to_sleep(Instant now) {
  Instant wake_at = kNever;
  for (auto& [id, peer] : peers_) {
    // Only acceptors hold lanes, and they hold them before they need them.
    if (peer.connection.link && peer.connection.link->can_propose() != known_.is_acceptor(self_))
      disconnect(peer);
    AcceptorLink* link = peer.connection.link.get();
    if (link == nullptr && !peer.attempt) {
      if (now >= peer.next_action) start_attempt(peer);
      if (!peer.attempt) wake_at = std::min(wake_at, peer.next_action);
    }
    if (link != nullptr && (link->broken() || !link->channel().arm())) {
      peer.has_news = true;
      wake_at = now;
    }
  }
  return std::min(wake_at, next_beat_after(now));
}

void Peers::start_attempt(Peer& peer) {
  std::optional<std::uint8_t> lane;
  if (known_.is_acceptor(self_)) {
    // The same lane everywhere makes the acceptors' words alike, and so predictable.
    lane = static_cast<std::uint8_t>(static_cast<std::uint64_t>(self_) % kLogLanes);
  }
  peer.attempt = std::make_shared<Attempt>();
  const auto connect = [keys = keys_, lane, member = peer.member,
                        known = known_](Connection& connection) -> Status {
    Result<std::unique_ptr<Session>> session = connect_to_member(member, keys);
    if (!session.ok()) return session.status();
    if (const Result<std::string> reply = ask(**session, Introduction{known}); !reply.ok())
      return reply.status();
    Result<std::unique_ptr<AcceptorLink>> link = open_log(**session, lane);
    if (!link.ok()) return link.status();
    connection = {std::move(*session), std::move(*link)};
    return {};
  };
  std::thread{[connect, attempt = peer.attempt, wakeup = wakeup_] {
    attempt->failure = connect(attempt->connection);
    attempt->finished.store(true, std::memory_order_release);  // Publishes the result to `poll`.
    wakeup->signal();
  }}.detach();
}

void Peers::finish_attempt(Peer& peer, std::vector<Membership>& announced) {
  const std::shared_ptr<Attempt> attempt = std::move(peer.attempt);
  const auto token = static_cast<std::uint64_t>(peer.member.id);
  Status status = attempt->failure;
  if (status.ok()) {
    peer.connection = std::move(attempt->connection);
    status = poller_.add(peer.connection.session->descriptor(), EPOLLIN, token);
  }
  if (status.ok()) status = poller_.add(peer.connection.link->channel().descriptor(), EPOLLIN, token);
  if (status.ok()) {
    note_bulletin(*peer.connection.session, announced);
    peer.health = Health::kAlive;
    peer.heard_at = now_;
    peer.has_news = true;
    peer.retry_delay = {};
    return;
  }
  disconnect(peer);
  peer.health = Health::kSilent;
  peer.retry_delay = std::clamp(2 * peer.retry_delay, kFirstRetryDelay, kLongestRetryDelay);
  peer.next_action = now_ + peer.retry_delay;
  const bool needs_operator = status.error() == Error::kDenied || status.error() == Error::kVersion ||
                              status.error() == Error::kSystem;
  if (needs_operator && !std::exchange(peer.refusal_reported, true))
    log_line("pool: %s", status.message().c_str());
}

void Peers::disconnect(Peer& peer) {
  Connection& connection = peer.connection;
  if (!connection.link) return;
  poller_.remove(connection.link->channel().descriptor());
  // A session that broke has closed its descriptor, whose number may by now be another's.
  if (connection.session->descriptor() >= 0) poller_.remove(connection.session->descriptor());
  connection.link.reset();
  connection.session.reset();
  peer.next_action = now_;
}

}  // namespace farheap
