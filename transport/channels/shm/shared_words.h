// Access to memory that other processes, or a NIC, change at the same time. Any thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "core/channel/instruction.h"
#include "transport/wire/limits.h"

namespace farheap {

inline std::atomic_ref<std::uint64_t> shared_word(std::byte* aligned) {
  return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(aligned)};
}

// Returns the old value. Sequentially consistent, as a lock or a barrier built on it needs.
inline std::uint64_t apply_atomic(std::byte* word, Opcode opcode, std::uint64_t operand,
                                  std::uint64_t expected) {
  if (opcode == Opcode::kFetchAdd) return shared_word(word).fetch_add(operand);
  shared_word(word).compare_exchange_strong(expected, operand);
  return expected;
}

// Both copy up to kMaxUntornBytes a whole word at a time, which memcpy does not promise. The release in
// `write_shared` publishes earlier instructions to the acquire in another process's `read_shared`.
void read_shared(std::byte* shared, std::span<std::byte> into);
void write_shared(std::byte* shared, std::span<const std::byte> from);

}  // namespace farheap
