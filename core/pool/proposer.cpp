#include "core/pool/proposer.h"

#include <algorithm>
#include <utility>

namespace farheap {
namespace {

// Only a CAS of our own counts: the same number from anybody else is not a promise to us.
bool has_promised(const AcceptorLink& link, Ballot ballot) {
  const AcceptorWord word = link.installed(ballot.slot);
  return word.slot == ballot.slot && word.promised == ballot.number;
}

bool has_accepted(const AcceptorLink& link, Ballot ballot) {
  return has_promised(link, ballot) && link.installed(ballot.slot).accepted == ballot.number;
}

bool would_promise(const AcceptorLink& link, Ballot ballot) {
  const AcceptorWord word = link.predicted(ballot.slot);
  return word.slot == ballot.slot && word.promised < ballot.number && ballot.number <= kMaxBallot;
}

bool would_accept(const AcceptorLink& link, Ballot ballot) {
  const AcceptorWord word = link.predicted(ballot.slot);
  return word.slot == ballot.slot && word.promised <= ballot.number && word.accepted < ballot.number;
}

bool has_moved_past(const AcceptorLink& link, Ballot ballot) {
  const AcceptorWord word = link.predicted(ballot.slot);
  return word.slot > ballot.slot || word.promised > ballot.number;
}

bool includes(const std::vector<Member>& voters, MemberId id) {
  return std::ranges::find(voters, id, &Member::id) != voters.end();
}

}  // namespace

AcceptorLink* Proposer::usable_link(const Member& member) {
  AcceptorLink* link = links_.link_to(member);
  return link != nullptr && link->can_propose() && !link->broken() ? link : nullptr;
}

// Proposer i takes the least of i + 1, i + 1 + n, ... that beats every promise it knows of. The series only
// keeps rivals apart: two who draw the same number cannot both raise a majority's promises to it.
Proposer::Campaign Proposer::start_campaign(std::uint32_t slot, std::vector<Member> voters) {
  const auto seat = static_cast<std::size_t>(std::ranges::find(voters, self_, &Member::id) - voters.begin());
  auto number = static_cast<std::uint32_t>(seat % kMaxAcceptors + 1);
  for (const Member& voter : voters) {
    const AcceptorLink* link = usable_link(voter);
    if (link == nullptr) continue;
    const AcceptorWord word = link->predicted(slot);
    if (word.slot != slot || word.promised < number) continue;
    number += static_cast<std::uint32_t>(round_up(word.promised - number + 1, kMaxAcceptors));
  }
  return {{slot, number}, std::move(voters)};
}

bool Proposer::is_overtaken(const Campaign& campaign) {
  return std::ranges::any_of(campaign.voters, [&](const Member& voter) {
    const AcceptorLink* link = usable_link(voter);
    if (link == nullptr) return false;
    if (has_moved_past(*link, campaign.ballot)) return true;
    return phase_ == Phase::kPreparing && !has_promised(*link, campaign.ballot) &&
           link->predicted(campaign.ballot.slot).promised == campaign.ballot.number && link->idle();
  });
}

void Proposer::propose(Membership value) {
  value_ = std::move(value);
  phase_ = Phase::kPreparing;
  // A ballot carries one value only, so the one prepared ahead is spent here.
  current_ = {std::exchange(next_, {}).ballot, value_.members_of(value_.voters)};
  if (current_.ballot.slot != value_.version || is_overtaken(current_)) {
    current_ = start_campaign(value_.version, std::move(current_.voters));
  }
}

Proposer::Outcome Proposer::advance() {
  if (phase_ == Phase::kStopped) return Outcome::kOvertaken;
  if (current_.ballot.number > kMaxBallot) return Outcome::kOutOfBallots;
  if (phase_ == Phase::kPreparing) prepare();
  if (phase_ == Phase::kAdopting && !adopt()) stop();
  if (phase_ == Phase::kAccepting || phase_ == Phase::kDecided) accept();
  if (phase_ == Phase::kDecided) return Outcome::kDecided;
  if (is_overtaken(current_)) stop();
  return phase_ == Phase::kStopped ? Outcome::kOvertaken : Outcome::kPending;
}

void Proposer::prepare() {
  std::size_t promises = 0;
  highest_ = {};
  for (const Member& voter : current_.voters) {
    const AcceptorLink* link = usable_link(voter);
    if (link == nullptr || !has_promised(*link, current_.ballot)) continue;
    ++promises;
    if (const AcceptorWord word = link->installed(current_.ballot.slot); word.accepted > highest_.accepted) {
      highest_ = word;
      highest_at_ = voter;
    }
  }
  if (promises >= majority_of(current_.voters.size())) {
    phase_ = Phase::kAdopting;
    return;
  }
  for (const Member& voter : current_.voters) {
    AcceptorLink* link = usable_link(voter);
    if (link == nullptr || !link->idle() || !would_promise(*link, current_.ballot)) continue;
    link->add_prepare(current_.ballot);
    link->post();
  }
}

// Takes over the value that may already be decided, if there is one. False if it cannot be had.
bool Proposer::adopt() {
  if (highest_.accepted != 0) {
    AcceptorLink* link = usable_link(highest_at_);
    if (link == nullptr) return false;
    if (!link->has_read_payload(highest_)) {
      if (link->idle()) {
        link->add_read_payload(highest_);
        link->post();
      }
      return true;
    }
    const auto payload = link->payload();
    if (!payload) return false;
    Result<Membership> adopted = decode_membership(*payload);
    if (!adopted.ok()) return false;
    value_ = std::move(*adopted);
  }
  start_accepting();
  return true;
}

void Proposer::start_accepting() {
  payload_ = encode(value_);
  next_ = start_campaign(current_.ballot.slot + 1, value_.members_of(value_.acceptors));
  phase_ = Phase::kAccepting;
}

void Proposer::accept() {
  std::size_t acceptances = 0;
  for (const Member& voter : current_.voters) {
    const AcceptorLink* link = usable_link(voter);
    if (link != nullptr && has_accepted(*link, current_.ballot)) ++acceptances;
    send_round(voter);
  }
  for (const Member& voter : next_.voters) {
    if (!includes(current_.voters, voter.id)) send_round(voter);
  }
  if (acceptances >= majority_of(current_.voters.size())) phase_ = Phase::kDecided;
}

// The payload, its acceptance and the next slot's promise travel together.
void Proposer::send_round(const Member& member) {
  AcceptorLink* link = usable_link(member);
  if (link == nullptr || !link->idle()) return;
  if (includes(current_.voters, member.id) && would_accept(*link, current_.ballot)) {
    link->add_accept(current_.ballot, payload_);
  }
  if (includes(next_.voters, member.id) && would_promise(*link, next_.ballot))
    link->add_prepare(next_.ballot);
  link->post();
}

}  // namespace farheap
