// What the processes of a job tell each other about their memory. It lives in memory that they all map,
// and has no lock, since any of them may be stopped or killed at any moment. Zero bytes are an empty one.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace farheap {

// Written only by the process that has taken it, or by one that clears up after its death.
struct Seat {
  // What the process may be using now; zero while the seat is empty. Sequentially consistent: of two
  // processes that raise theirs and then add up the others, at least one sees both raised.
  std::atomic<std::uint64_t> held_bytes;
  std::atomic<std::uint64_t> need_bytes;
  std::atomic<std::uint64_t> ceiling_bytes;
  std::atomic<std::int64_t> last_fault_ns;
  std::atomic<std::uint64_t> doorbell;  // How to wake the process.
};

struct Ledger {
  static constexpr unsigned kVersion = 1;
  static constexpr std::size_t kMaxSeats = 1024;

  std::array<Seat, kMaxSeats> seats;
};

}  // namespace farheap
