// What every transport checks of an instruction before it acts on it. Any thread.
#pragma once

#include <cstdint>

#include "core/channel/channel.h"

namespace farheap {

inline constexpr std::uint64_t kWordBytes = sizeof(std::uint64_t);

constexpr bool is_atomic(Opcode opcode) {
  return opcode == Opcode::kCompareSwap || opcode == Opcode::kFetchAdd;
}

std::uint64_t total_bytes(const Instruction& instruction);

// Whether `area` allows an access. A node asks this of its own record of the grant.
Error check_access(const RemoteArea& area, Opcode opcode, std::uint64_t offset, std::uint64_t bytes);

// Whether an aligned word lies at `offset` in an area of this size.
inline Error check_word(std::uint64_t area_bytes, std::uint64_t offset) {
  return check_access({.bytes = area_bytes}, Opcode::kFetchAdd, offset, kWordBytes);
}

// `check_access` for a whole instruction, and a check of its shape.
Error check_instruction(const Instruction& instruction, const ChannelLimits& limits);

}  // namespace farheap
