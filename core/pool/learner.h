// Finds the newest version in the log by reading it, which is all that a client may do. It keeps no
// time: its caller gives up on it. One thread drives it.
#pragma once

#include <vector>

#include "core/pool/acceptor_link.h"

namespace farheap {

class Learner {
 public:
  enum class Outcome : std::uint8_t {
    kPending,
    kNothingNewer,  // A majority of the acceptors has accepted nothing after the known version.
    kDecided,       // `found` is decided, and newer than the known version.
    kUndecided,     // `found` was proposed, so the slot before it is decided. Its own fate is not known.
    kOvertaken,     // The log moved on while it was being read.
  };

  explicit Learner(AcceptorLinks& links) : links_(links) {}

  void start(const Membership& known);

  // Call whenever a link may have finished a round.
  Outcome advance();

  const Membership& found() const { return found_; }

  // How many acceptors have been read since `start`.
  std::size_t answers() const;

 private:
  struct Source {
    Member member;
    std::optional<std::uint64_t> reads_before;  // The link's count when the read was posted.
    std::optional<LogHead> head;
  };

  void read_head(Source& source);
  void choose_newest();
  Outcome read_newest();
  bool majority_accepted_newest() const;

  AcceptorLinks& links_;
  std::uint32_t known_version_ = 0;
  std::vector<Source> sources_;
  std::optional<AcceptorWord> newest_;
  std::size_t newest_at_ = 0;
  Membership found_;
};

}  // namespace farheap
