// The thread that runs a member's replica: it beats the heartbeat, watches the peers, decides while it
// leads, and publishes each version to the node's clients. Any thread may call the public methods but one.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "core/pool/replica.h"
#include "transport/pool/peers.h"
#include "transport/server/node.h"

namespace farheap {

class ReplicaThread final : private ReplicaHost {
 public:
  // Creates the node's log, and enters the pool, whose version `first` lists the node.
  static Result<std::unique_ptr<ReplicaThread>> start(Node& node, const PoolKeys& keys,
                                                      const Membership& first);
  ~ReplicaThread() override;

  Membership known() const;
  void learn(Membership decided);
  void submit(RequestId request, Change change);  // It replies through the node.
  LogHead own_log_head() const override;

  // The node drains from now on, whatever the log says. Only on the node's thread.
  void drain_for_good();

 private:
  struct Inbox {
    std::vector<Membership> versions;
    std::vector<std::pair<RequestId, Change>> changes;
  };

  ReplicaThread(Node& node, const PoolKeys& keys, const Membership& first, LogHead& log, Poller poller,
                Wakeup wakeup);

  void run();
  Instant step(std::span<const epoll_event> events);
  void publish();
  Instant announce(Instant now);
  void report_changes(const Membership& before, const Membership& after) const;

  AcceptorLink* link_to(const Member& member) override { return peers_.link_to(member); }
  Health health_of(MemberId id) const override { return peers_.health_of(id); }
  void on_new_version(const Membership& /*membership*/) override { unpublished_ = true; }
  void on_answer(std::uint64_t ticket, Status status) override;

  Node& node_;
  MemberId self_;
  LogHead& log_;
  Poller poller_;
  std::shared_ptr<const Wakeup> wakeup_;
  Peers peers_;
  Replica replica_;
  bool unpublished_ = false;
  std::uint32_t announced_version_ = 0;
  Instant next_announcement_;

  bool log_says_drain_ = false;
  bool draining_for_good_ = false;  // The node's thread's own.

  // For the next two. Never held over a call to the node, whose thread comes here holding the node's lock.
  mutable std::mutex mutex_;
  Inbox inbox_;
  Membership published_;

  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace farheap
