// The word behind NOTIFY and WAIT: a count, and a top bit which says that somebody may be asleep.
//
// A waiter sleeps by having the node watch a value that has the bit set. The node looks when it executes an
// atomic itself (tcp) and when it is told to. A notifier that the node cannot see (shm, rdma) and that finds
// the bit tries to clear it, and only then tells the node. So every change to a watched word is followed by
// a look, and a NOTIFY that nobody sleeps for is one fetch-add and nothing more.
#pragma once

#include <cstdint>

namespace farheap::api {

inline constexpr std::uint64_t kSleeperBit = std::uint64_t{1} << 63;
inline constexpr std::uint64_t kMaxCount = kSleeperBit - 1;

constexpr std::uint64_t count_in(std::uint64_t word) { return word & kMaxCount; }
constexpr bool has_sleeper(std::uint64_t word) { return (word & kSleeperBit) != 0; }

}  // namespace farheap::api
