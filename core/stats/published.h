// The blocks of memory in which a job's agent shows each process, and the job, to `farheap stat`. The agent
// writes them; other processes map them read-only and trust none of it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/stats/counters.h"

namespace farheap {

// Each block is a memfd of this name. A process's helper, a child of it that is named so, holds both open,
// and also a pipe: each 64-bit number written to that is a new limit in bytes, or kRecallRequest.
inline constexpr const char* kStatsFileName = "farheap-stats";
inline constexpr const char* kJobStatsFileName = "farheap-job";
inline constexpr const char* kHelperName = "farheap-helper";
inline constexpr const char* kAgentName = "farheap-agent";
inline constexpr std::uint64_t kRecallRequest = 0;

enum class RecallState : std::uint8_t { kNone, kUnderWay, kHome, kNoRoom };

struct PublishedStats {
  static constexpr std::uint64_t kVersion = 3;
  static constexpr std::size_t kMaxCommandBytes = 256;

  // Stored last, with release: a reader that acquires it may read the plain fields.
  std::atomic<std::uint64_t> version{0};
  std::array<char, kMaxCommandBytes> command{};
  std::int64_t started_ns = 0;  // On the monotonic clock.

  Counter requests_taken;   // From the pipe. Each is in force by the time that it is counted.
  Counter recall;           // A RecallState.
  Counter own_limit_bytes;  // FARHEAP_LOCAL or the latest from the pipe. The job's budget may allow less.
  Counter footprint_peak_bytes;
  Counter pager_cpu_ns;
  PagingCounters paging;
};

// It starts as zeros.
struct PublishedJob {
  static constexpr std::size_t kMaxIdBytes = 64;
  static constexpr std::size_t kMaxThreads = 16;

  std::array<char, kMaxIdBytes> id{};
  std::uint64_t limit_bytes = 0;  // FARHEAP_JOB_LOCAL.

  Counter cap_bytes;  // Of the tightest cgroup; zero for none.
  Counter cap_used_bytes;
  Counter most_local_bytes;  // What the caps would leave one process.
  Counter has_said_why;      // The agent is ending, and the user has been told.
  Counter thread_count;
  std::array<RemoteCounters, kMaxThreads> threads;  // Those that are not in use take no memory.
};

}  // namespace farheap
