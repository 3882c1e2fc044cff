// The frames of a lane: a socket that carries instructions one way and their replies, in order, the other.
#pragma once

#include <array>
#include <cstdint>

#include "core/channel/channel.h"

namespace farheap::wire {

// A write's bytes follow it.
struct LaneRequest {
  enum class Kind : std::uint8_t {
    kInstruction,
    kPromotion,  // On the Urgent lane, with no reply: somebody waits for bulk instruction number `operand`.
  };
  Kind kind = Kind::kInstruction;
  Opcode opcode = Opcode::kRead;
  Mark mark = Mark::kNone;
  std::uint8_t fence = 0;
  std::uint32_t bytes = 0;
  std::uint64_t area = 0;
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
};
static_assert(sizeof(LaneRequest) == 40);

// A read's bytes or an atomic's old value follow it. Nothing at all follows a refusal, so a client can
// tell in advance where every byte belongs, and receive many replies straight into place.
struct LaneReply {
  std::uint32_t number = 0;  // Of the instruction, counted from 1 in each lane.
  Error error = Error::kNone;
  std::array<std::uint8_t, 3> padding{};
};
static_assert(sizeof(LaneReply) == 8);

}  // namespace farheap::wire
