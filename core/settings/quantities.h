// Sizes and durations, read as people type them and written as people read them. Any thread.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/base/units.h"

namespace farheap {

inline constexpr std::uint64_t kMaxSizeBytes = std::uint64_t{1} << 60;
inline constexpr Duration kMaxDuration = std::chrono::hours{24 * 365};

// What a percentage is a share of. Given as a function, it is looked up only if it is needed.
class HostMemory {
 public:
  HostMemory(std::uint64_t bytes) : bytes_(bytes) {}
  HostMemory(std::uint64_t (&look_up)()) : look_up_(look_up) {}

  std::uint64_t bytes() const { return look_up_ != nullptr ? look_up_() : bytes_; }

 private:
  std::uint64_t bytes_ = 0;
  std::uint64_t (*look_up_)() = nullptr;
};

// 512M, 1.5g, 2GiB, 2 GB, or a number of bytes. Units are powers of 1024.
Result<std::uint64_t> parse_size(std::string_view text);

// The same, or a percentage of at most 100.
Result<std::uint64_t> parse_size_or_share(std::string_view text, HostMemory host_memory);

// 500ms, 30s, 1.5m, 2h, or a number of seconds.
Result<Duration> parse_duration(std::string_view text);

// Rounded to at most five characters, such as 0, 512K, 1.5G or 1023M. `parse_size` reads it.
std::string format_size(std::uint64_t bytes);

// Rounded, such as 12us, 1.5ms or 30s. `parse_duration` reads it.
std::string format_duration(Duration duration);

}  // namespace farheap
