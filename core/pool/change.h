// The membership state machine: how one version follows from another. Pure functions: any thread.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/pool/membership.h"

namespace farheap {

// Making a change twice is the same as making it once, so a request whose answer was lost can be repeated.
struct Change {
  enum class Kind : std::uint8_t {
    kRefresh,  // Only what every version does: record health, forget the removed, choose acceptors.
    kJoin,     // Replaces any member at the same URL, which must have stopped.
    kDrain,
    kReactivate,
    kRemove,
  };
  Kind kind = Kind::kRefresh;
  Member member;  // All of it for kJoin; otherwise its id, and its URL for messages.
};

enum class Health : std::uint8_t { kUnknown, kAlive, kSilent };

// The first version of a pool, with all of `founders` as acceptors.
Result<Membership> found_pool(std::uint64_t pool_id, const std::vector<Member>& founders);

// `health` is the proposer's opinion of each of `current.members`.
Result<Membership> next_version(const Membership& current, const Change& change,
                                std::span<const Health> health);

}  // namespace farheap
