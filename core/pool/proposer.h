// Decides one slot at a time by one-sided Paxos, and prepares the next slot meanwhile, so that a stable
// leader needs one round for a decision. It keeps no time: its caller gives up on it. One thread drives it.
#pragma once

#include <vector>

#include "core/pool/acceptor_link.h"

namespace farheap {

class Proposer {
 public:
  enum class Outcome : std::uint8_t {
    kPending,
    kDecided,    // `value` is decided. It may be another proposer's.
    kOvertaken,  // By a higher ballot or a later slot.
    kOutOfBallots,
  };

  Proposer(MemberId self, AcceptorLinks& links) : self_(self), links_(links) {}

  // Starts on slot `value.version` among `value.voters`. The slot before it must be decided.
  void propose(Membership value);

  // Call whenever a link may have finished a round. After a decision it still serves the slower acceptors.
  Outcome advance();

  void stop() { phase_ = Phase::kStopped; }
  const Membership& value() const { return value_; }
  bool adopted() const { return highest_.accepted != 0; }  // The value came from the log, not from `propose`.

 private:
  enum class Phase : std::uint8_t { kStopped, kPreparing, kAdopting, kAccepting, kDecided };

  // A ballot, and those who are asked to honour it.
  struct Campaign {
    Ballot ballot;
    std::vector<Member> voters;
  };

  AcceptorLink* usable_link(const Member& member);
  Campaign start_campaign(std::uint32_t slot, std::vector<Member> voters);
  bool is_overtaken(const Campaign& campaign);

  void prepare();
  bool adopt();
  void start_accepting();
  void accept();
  void send_round(const Member& member);

  MemberId self_;
  AcceptorLinks& links_;
  Phase phase_ = Phase::kStopped;
  Campaign current_;
  Campaign next_;
  Membership value_;
  std::vector<std::byte> payload_;
  AcceptorWord highest_;  // Among the promises, the word with the highest accepted ballot,
  Member highest_at_;     // and whose it is.
};

}  // namespace farheap
