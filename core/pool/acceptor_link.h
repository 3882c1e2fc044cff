// One proposer's or learner's connection to one acceptor: it computes the acceptor's steps, applies them
// by CAS, and remembers what it found out. One round is in flight at a time. One thread drives it.
#pragma once

#include <memory>
#include <optional>

#include "core/channel/channel.h"
#include "core/pool/log_layout.h"

namespace farheap {

// A ballot in a slot.
struct Ballot {
  std::uint32_t slot = 0;
  std::uint32_t number = 0;
};

class AcceptorLink {
 public:
  // `lane` was lent to this connection alone. Without one, the link only reads.
  static Result<std::unique_ptr<AcceptorLink>> create(std::unique_ptr<Channel> channel, const RemoteArea& log,
                                                      std::optional<std::uint32_t> lane);

  Channel& channel() { return *channel_; }
  bool can_propose() const { return lane_.has_value(); }
  bool broken() const { return failed_ || channel_->broken(); }
  bool idle() const { return in_flight_ == 0 && !broken(); }

  // Takes in completions. What a round found out shows only when all of it has completed.
  void poll();

  // Each of these adds to the next round, needs `idle`, and must be followed by `post`.
  void add_prepare(Ballot ballot);
  void add_accept(Ballot ballot, std::span<const std::byte> payload);
  void add_read_head();
  void add_read_payload(const AcceptorWord& word);
  void post();

  // A guess at the word for `slot`. A wrong one costs a round and nothing else.
  AcceptorWord predicted(std::uint32_t slot) const { return predicted_.word_of(slot).for_slot(slot); }
  void predict_at_least(const LogHead& head);

  // Facts: the word that this link's last successful CAS put at the place of `slot`, the head as last
  // read, and how often it has been read.
  AcceptorWord installed(std::uint32_t slot) const { return installed_.word_of(slot); }
  const LogHead& head() const { return head_; }
  std::uint64_t head_reads() const { return head_reads_; }

  // Whether the last payload read was for `word`, and if so its bytes: nothing if the buffer was reused.
  bool has_read_payload(const AcceptorWord& word) const { return payload_word_ == word; }
  std::optional<std::span<const std::byte>> payload() const;

 private:
  static constexpr std::size_t kMaxRoundInstructions = 3;

  // What the channel reads and writes.
  struct Staging {
    LogHead head;
    std::array<std::uint64_t, kMaxRoundInstructions> old_words{};
    std::array<std::byte, kLogBufferBytes> outgoing;
    std::array<std::byte, kLogBufferBytes> incoming;
  };

  AcceptorLink(std::unique_ptr<Channel> channel, const RemoteArea& log, std::optional<std::uint32_t> lane);

  Instruction& add(Opcode opcode, std::uint64_t offset, void* local, std::size_t bytes);
  void add_swap(const AcceptorWord& word);
  void finish_round();
  void finish_swap(const Instruction& swap, std::uint64_t old_word);

  Staging staging_;  // Before the channel, which it must outlive.
  std::unique_ptr<Channel> channel_;
  BufferKey key_ = BufferKey::kUnregistered;
  RemoteArea log_;
  std::optional<std::uint32_t> lane_;

  std::array<Instruction, kMaxRoundInstructions> round_;
  std::array<Segment, kMaxRoundInstructions> segments_;
  std::size_t round_size_ = 0;
  std::size_t in_flight_ = 0;
  bool failed_ = false;

  LogHead predicted_;
  LogHead installed_;
  LogHead head_;
  std::uint64_t head_reads_ = 0;
  std::array<std::uint32_t, kLogWords>
      spare_buffer_{};  // Of the lane's two, one that the word cannot point at.
  std::optional<AcceptorWord> wanted_payload_;
  std::optional<AcceptorWord> payload_word_;
};

// Where proposers and learners get their links.
class AcceptorLinks {
 public:
  virtual ~AcceptorLinks() = default;

  // A link to this very member, never to a later node at its address. Null while there is none; asking
  // is what gets one made. The owner polls links, and may replace them between calls into `core`.
  virtual AcceptorLink* link_to(const Member& member) = 0;
};

}  // namespace farheap
