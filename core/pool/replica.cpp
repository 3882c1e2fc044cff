#include "core/pool/replica.h"

#include <algorithm>

namespace farheap {
namespace {

constexpr Duration kAttemptTimeout = std::chrono::seconds{1};
constexpr Duration kLeastBackOff = std::chrono::microseconds{50};
constexpr unsigned kMaxBackOffDoublings = 13;  // To 0.4 s.

}  // namespace

Replica::Replica(MemberId self, Membership known, ReplicaHost& host)
    : self_(self),
      host_(host),
      known_(std::move(known)),
      proposer_(self, host),
      learner_(host),
      random_(static_cast<std::uint64_t>(self)) {}

MemberId Replica::leader() const {
  for (const MemberId id : known_.acceptors) {
    if (id == self_ || host_.health_of(id) != Health::kSilent) return id;
  }
  return MemberId::kNone;
}

void Replica::learn(const Membership& decided) {
  if (decided.pool_id != known_.pool_id || decided.version <= known_.version) return;
  known_ = decided;
  if (activity_ != Activity::kFollowing) activity_ = Activity::kIdle;
  host_.on_new_version(known_);
  if (first_request_value_ == known_) answer_first({});
}

void Replica::submit(std::uint64_t ticket, Change change, Instant now) {
  if (requests_.size() == kMaxPendingChanges) {
    host_.on_answer(ticket, {Error::kBusy, "the pool's leader has too many changes waiting; try again"});
    return;
  }
  requests_.push_back({ticket, std::move(change), now + kChangeTimeout});
}

Instant Replica::advance(Instant now) {
  do {
    if (leader() != self_) {
      give_up_lead();
      return kNever;
    }
    if (activity_ == Activity::kFollowing) take_lead();
    refuse_hopeless_requests(now);
  } while (step(now));
  const Instant deadline = activity_ == Activity::kIdle ? kNever : activity_deadline_;
  return requests_.empty() ? deadline : std::min(deadline, requests_.front().deadline);
}

// The old leader treated all acceptors alike, so their words are probably the same as ours.
void Replica::take_lead() {
  const LogHead own = host_.own_log_head();
  for (const Member& acceptor : known_.members_of(known_.acceptors)) {
    if (AcceptorLink* link = host_.link_to(acceptor)) link->predict_at_least(own);
  }
  activity_ = Activity::kIdle;
  slot_may_be_open_ = true;
  failures_ = 0;
}

void Replica::give_up_lead() {
  activity_ = Activity::kFollowing;
  proposer_.stop();
  while (!requests_.empty()) answer_first({Error::kBusy, "this member does not lead the pool"});
}

// True if the activity changed, so that there may be more to do at once.
bool Replica::step(Instant now) {
  switch (activity_) {
    case Activity::kIdle: return start_next_decision(now);
    case Activity::kProposing: return follow_proposer(now);
    case Activity::kLearning: return follow_learner(now);
    case Activity::kBackingOff:
      if (now < activity_deadline_) return false;
      // Reading first means that no ballot is spent while there is no majority to win.
      learner_.start(known_);
      activity_ = Activity::kLearning;
      activity_deadline_ = now + kAttemptTimeout;
      return true;
    case Activity::kFollowing: break;
  }
  return false;
}

bool Replica::start_next_decision(Instant now) {
  if (!requests_.empty()) {
    Result<Membership> next = next_version(known_, requests_.front().change, health());
    if (!next.ok()) {
      answer_first(next.status());
      return true;
    }
    first_request_value_ = *next;
    propose(std::move(*next), now);
    return true;
  }
  if (std::optional<Membership> next = due_refresh()) {
    propose(std::move(*next), now);
    return true;
  }
  proposer_.advance();  // Brings the slower acceptors up to the last decision.
  return false;
}

void Replica::propose(Membership value, Instant now) {
  proposer_.propose(std::move(value));
  activity_ = Activity::kProposing;
  activity_deadline_ = now + kAttemptTimeout;
}

bool Replica::follow_proposer(Instant now) {
  switch (proposer_.advance()) {
    case Proposer::Outcome::kDecided:
      failures_ = 0;
      // A value taken over from another proposer may have successors.
      slot_may_be_open_ = proposer_.adopted();
      learn(proposer_.value());
      return true;
    case Proposer::Outcome::kPending:
      if (now < activity_deadline_) return false;
      break;
    case Proposer::Outcome::kOutOfBallots:
      while (!requests_.empty()) {
        answer_first({Error::kNoRoom,
                      "rival leaders have used up every ballot for the pool's next decision; "
                      "paging goes on, but changes need a new pool"});
      }
      break;
    case Proposer::Outcome::kOvertaken: break;
  }
  back_off(now);
  return true;
}

bool Replica::follow_learner(Instant now) {
  switch (learner_.advance()) {
    case Learner::Outcome::kNothingNewer: activity_ = Activity::kIdle; return true;
    case Learner::Outcome::kDecided: learn(learner_.found()); return true;
    case Learner::Outcome::kUndecided: propose(learner_.found(), now); return true;
    case Learner::Outcome::kPending:
      if (now < activity_deadline_) return false;
      break;
    case Learner::Outcome::kOvertaken: break;
  }
  back_off(now);
  return true;
}

void Replica::back_off(Instant now) {
  proposer_.stop();
  slot_may_be_open_ = true;
  const Duration longest = kLeastBackOff * (1U << std::min(failures_++, kMaxBackOffDoublings));
  activity_ = Activity::kBackingOff;
  activity_deadline_ = now + Duration{1 + random_.below(static_cast<std::uint64_t>(longest.count()))};
}

std::vector<Health> Replica::health() const {
  std::vector<Health> all;
  all.reserve(known_.members.size());
  for (const Member& member : known_.members) {
    all.push_back(member.id == self_ ? Health::kAlive : host_.health_of(member.id));
  }
  return all;
}

// The next version, if there is cause for one though nobody has asked.
std::optional<Membership> Replica::due_refresh() const {
  if (acceptors_heard() < majority_of(known_.acceptors.size())) return std::nullopt;
  Result<Membership> next = next_version(known_, {}, health());
  if (!next.ok()) return std::nullopt;
  const bool differs = next->members != known_.members || !next->settled();
  if (differs || slot_may_be_open_ || !known_.settled()) return std::move(*next);
  return std::nullopt;
}

std::size_t Replica::acceptors_heard() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      known_.acceptors, [&](MemberId id) { return id == self_ || host_.health_of(id) != Health::kSilent; }));
}

void Replica::refuse_hopeless_requests(Instant now) {
  const std::size_t heard = acceptors_heard();
  const std::size_t needed = majority_of(known_.acceptors.size());
  while (!requests_.empty() && (heard < needed || now >= requests_.front().deadline)) {
    const char* fate = first_request_value_ ? "the change may yet take effect" : "nothing was changed";
    if (heard < needed) {
      answer_first(
          {Error::kUnreachable,
           format_text("the pool has no majority: %zu of its %zu acceptors answer and %zu must; %s, and "
                       "paging goes on; bring the others back within reach",
                       heard, known_.acceptors.size(), needed, fate)});
    } else {
      answer_first(
          {Error::kTimedOut, format_text("no majority of the pool's acceptors agreed in time; %s; see "
                                         "`farheap pool status`",
                                         fate)});
    }
  }
}

void Replica::answer_first(Status status) {
  const std::uint64_t ticket = requests_.front().ticket;
  requests_.pop_front();
  first_request_value_.reset();
  host_.on_answer(ticket, std::move(status));
}

}  // namespace farheap
