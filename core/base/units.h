// Sizes and times that every layer shares.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace farheap {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

inline constexpr unsigned kPageShift = 12;
inline constexpr std::size_t kPageBytes = std::size_t{1} << kPageShift;

using Duration = std::chrono::nanoseconds;

// A reading of the monotonic clock. `core` is always told the time, and never reads it.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
inline constexpr Instant kNever = Instant::max();

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit) { return value - value % unit; }
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return round_down(value + unit - 1, unit);
}

}  // namespace farheap
