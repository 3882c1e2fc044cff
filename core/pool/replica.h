// One member's part in governing the pool. It holds the newest version that it knows of, and while it
// believes that it leads, turns requests and failures into decisions. Several may believe so at once:
// that costs time, never agreement. One thread drives it.
#pragma once

#include <deque>

#include "core/base/random.h"
#include "core/pool/change.h"
#include "core/pool/learner.h"
#include "core/pool/proposer.h"

namespace farheap {

inline constexpr std::size_t kMaxPendingChanges = 128;
inline constexpr Duration kChangeTimeout = std::chrono::seconds{5};

// What a replica needs of the process around it. None of these may call back into the replica.
class ReplicaHost : public AcceptorLinks {
 public:
  virtual Health health_of(MemberId id) const = 0;
  virtual LogHead own_log_head() const = 0;
  virtual void on_new_version(const Membership& membership) = 0;

  // Once for each request. kBusy means that another member leads, or that this one has too much to do.
  virtual void on_answer(std::uint64_t ticket, Status status) = 0;
};

class Replica {
 public:
  Replica(MemberId self, Membership known, ReplicaHost& host);

  const Membership& known() const { return known_; }

  // The first acceptor that is not silent.
  MemberId leader() const;

  // Takes in a decided version, from wherever, if it is newer and of this pool.
  void learn(const Membership& decided);

  void submit(std::uint64_t ticket, Change change, Instant now);

  // Call after `learn` and `submit`, when a link or a member's health may have changed, and at the time
  // that it last returned.
  Instant advance(Instant now);

 private:
  enum class Activity : std::uint8_t { kFollowing, kIdle, kProposing, kBackingOff, kLearning };

  struct Request {
    std::uint64_t ticket = 0;
    Change change;
    Instant deadline;
  };

  void take_lead();
  void give_up_lead();
  bool step(Instant now);
  bool start_next_decision(Instant now);
  bool follow_proposer(Instant now);
  bool follow_learner(Instant now);
  void propose(Membership value, Instant now);
  void back_off(Instant now);

  std::vector<Health> health() const;
  std::optional<Membership> due_refresh() const;
  std::size_t acceptors_heard() const;
  void refuse_hopeless_requests(Instant now);
  void answer_first(Status status);

  MemberId self_;
  ReplicaHost& host_;
  Membership known_;
  Proposer proposer_;
  Learner learner_;
  Random random_;

  Activity activity_ = Activity::kFollowing;
  Instant activity_deadline_ = kNever;
  unsigned failures_ = 0;  // In a row.
  bool slot_may_be_open_ =
      false;  // A former leader, or a failed attempt, may have left a decision half made.
  std::deque<Request> requests_;
  std::optional<Membership> first_request_value_;  // What was last proposed for the first request.
};

}  // namespace farheap
