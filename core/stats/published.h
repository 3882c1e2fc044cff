// The block of memory in which a paging process shows itself to `farheap stat`. The process writes it;
// other processes map it read-only and trust none of it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/stats/counters.h"

namespace farheap {

// The block is a memfd of this name, open in the descriptor table of threads whose names start like this.
inline constexpr const char* kStatsFileName = "farheap-stats";
inline constexpr std::string_view kThreadNamePrefix = "farheap";

struct PublishedStats {
  static constexpr std::uint64_t kVersion = 1;
  static constexpr std::size_t kMaxCommandBytes = 256;
  static constexpr std::size_t kMaxJobIdBytes = 64;

  // Stored last, with release: a reader that acquires it may read the plain fields.
  std::atomic<std::uint64_t> version{0};
  std::array<char, kMaxCommandBytes> command{};
  std::array<char, kMaxJobIdBytes> job_id{};
  std::int64_t started_ns = 0;  // On the monotonic clock.
  std::uint64_t job_limit_bytes = 0;
  // A pipe in the same descriptor table. Each 64-bit number written to it is a new limit in bytes.
  std::int64_t limit_pipe = -1;

  Counter own_limit_bytes;  // FARHEAP_LOCAL or the latest from the pipe. A job's budget may allow less.
  Counter footprint_peak_bytes;
  Counter pager_cpu_ns;
  Counters counters;
};

}  // namespace farheap
