// A member's links to other members and to itself, and its failure detector. A peer is silent as soon as
// its connection breaks, or when its heartbeat has stood still for kSilenceLimit. The heartbeat is read
// from its log, because a NIC goes on answering for a process that has stopped.
//
// The member's thread calls it and never blocks here: each connection is made on a thread of its own.
#pragma once

#include <atomic>
#include <map>

#include "core/pool/change.h"
#include "transport/os/poller.h"
#include "transport/pool/connection.h"

namespace farheap {

inline constexpr Duration kHeartbeatInterval = std::chrono::milliseconds{250};
inline constexpr Duration kSilenceLimit = std::chrono::seconds{2};

class Peers {
 public:
  // Whatever needs `poll` signals `wakeup`, or is an event of `poller` whose token is a member's id.
  Peers(MemberId self, PoolKeys keys, Poller& poller, std::shared_ptr<const Wakeup> wakeup);

  // Everybody watches the acceptors, and the leader watches everybody.
  void follow(const Membership& known, bool leading);

  // Takes in completions and bulletins, reads heartbeats, and returns the versions that were announced.
  std::vector<Membership> poll(Instant now, std::span<const epoll_event> events);

  // Starts the connections that are due, and returns when to call `poll` again.
  Instant prepare_to_sleep(Instant now);

  AcceptorLink* link_to(const Member& member);
  Health health_of(MemberId id) const;

 private:
  struct Connection {
    std::unique_ptr<Session> session;
    std::unique_ptr<AcceptorLink> link;
  };

  // Shared with its thread, which nobody waits for.
  struct Attempt {
    std::atomic<bool> finished{false};
    Connection connection;
    Status failure;
  };

  struct Peer {
    Member member;
    Connection connection;
    std::shared_ptr<Attempt> attempt;
    Health health = Health::kUnknown;
    bool watched = false;
    bool has_news = false;
    bool refusal_reported = false;
    std::uint64_t heartbeat = 0;
    Instant wanted_at;
    Instant heard_at;
    Instant next_action;  // The next heartbeat read, or the next attempt to connect.
    Duration retry_delay{};
  };

  Peer& want(const Member& member);
  void start_attempt(Peer& peer);
  void finish_attempt(Peer& peer, std::vector<Membership>& announced);
  void poll_connection(Peer& peer, std::vector<Membership>& announced);
  void disconnect(Peer& peer);

  MemberId self_;
  PoolKeys keys_;
  Poller& poller_;
  std::shared_ptr<const Wakeup> wakeup_;
  Membership known_;
  bool leading_ = false;
  Instant now_;
  std::map<MemberId, Peer> peers_;
};

}  // namespace farheap
