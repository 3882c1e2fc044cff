// The memory of one acceptor. Proposers change it only by one-sided instructions; its own CPU takes no
// part in a decision. Plain values: any thread.
//
// The log is a ring of words. A word serves one slot at a time, and moves on to a later slot only when
// a proposer that knows of a newer decision takes it, after which it refuses the old slot for ever.
//
// A word points at its payload, which lies in a lane. A lane has one writer, a single connection of one
// proposer, and two buffers for each word. The writer fills only the buffer that the word does not point
// at, so a payload that may have been accepted is never overwritten, however late a write arrives.
#pragma once

#include <array>
#include <cstdint>

#include "core/pool/membership.h"

namespace farheap {

// One word for the newest decided slot, one being accepted, one being prepared, and one for slow readers.
inline constexpr std::size_t kLogWords = 4;
inline constexpr std::size_t kLogLanes = 16;

// Neither wraps: a proposer that would pass one of these stops, and says so. Ballots start afresh in each
// slot.
inline constexpr std::uint32_t kMaxLogSlot = (1U << 27) - 2;
inline constexpr std::uint32_t kMaxBallot = (1U << 16) - 1;

struct AcceptorWord {
  std::uint32_t slot = 0;      // 27 bits.
  std::uint32_t promised = 0;  // 16 bits.
  std::uint32_t accepted = 0;  // 16 bits. Zero for none.
  std::uint32_t buffer = 0;    // 5 bits: the lane, then which of its two buffers.

  // Every step of an acceptor makes this number larger, so a CAS never meets an old word again.
  constexpr std::uint64_t pack() const {
    return std::uint64_t{slot} << 37 | std::uint64_t{promised} << 21 | std::uint64_t{accepted} << 5 | buffer;
  }
  static constexpr AcceptorWord unpack(std::uint64_t word) {
    const auto field = [word](unsigned shift, unsigned bits) {
      return static_cast<std::uint32_t>(word >> shift) & ((1U << bits) - 1);
    };
    return {field(37, 27), field(21, 16), field(5, 16), field(0, 5)};
  }

  constexpr std::uint32_t lane() const { return buffer / 2; }

  // A word that still serves an earlier slot has promised and accepted nothing in `wanted`.
  constexpr AcceptorWord for_slot(std::uint32_t wanted) const {
    return slot < wanted ? AcceptorWord{wanted} : *this;
  }

  bool operator==(const AcceptorWord&) const = default;
};

// The start of an acceptor's memory.
struct LogHead {
  std::array<std::uint64_t, kLogWords> words{};
  std::uint64_t heartbeat = 0;  // Raised by the member's own CPU, and never the target of an atomic.

  AcceptorWord word_of(std::uint32_t slot) const { return AcceptorWord::unpack(words[slot % kLogWords]); }
};

// Readers race with the reuse of a buffer, and know by this whether they got what the word pointed at.
struct PayloadHeader {
  std::uint64_t checksum = 0;  // Of the rest of the header and the payload.
  std::uint32_t slot = 0;
  std::uint16_t ballot = 0;
  std::uint16_t bytes = 0;
};
static_assert(sizeof(PayloadHeader) == 16);

inline constexpr std::size_t kLogBufferBytes = 8192;
inline constexpr std::size_t kLogBytes = (1 + kLogLanes * 2 * kLogWords) * kLogBufferBytes;
static_assert(sizeof(PayloadHeader) + kMaxMembershipBytes <= kLogBufferBytes);

constexpr std::uint64_t word_offset(std::uint32_t slot) { return slot % kLogWords * sizeof(std::uint64_t); }
constexpr std::uint64_t payload_offset(const AcceptorWord& word) {
  return (1 + word.buffer * kLogWords + word.slot % kLogWords) * kLogBufferBytes;
}

// Fills the start of `buffer` with the payload that `word` is to point at, and returns the length.
std::size_t seal_payload(const AcceptorWord& word, std::span<const std::byte> payload,
                         std::span<std::byte> buffer);

// The payload in `buffer`, if it is whole and is the one that `word` accepted.
std::optional<std::span<const std::byte>> open_payload(const AcceptorWord& word,
                                                       std::span<const std::byte> buffer);

// Which lanes of this member's own log are lent out. Lending is set-up, done once for a connection.
class LaneTable {
 public:
  // A lane that nobody writes to and no word of `head` points at: `preferred`, if that is one.
  std::optional<std::uint32_t> lend(std::uint64_t writer, std::uint32_t preferred, const LogHead& head);

  // Only when no write of `writer` can land any more.
  void take_back(std::uint64_t writer);

 private:
  std::array<std::optional<std::uint64_t>, kLogLanes> writers_;
};

}  // namespace farheap
