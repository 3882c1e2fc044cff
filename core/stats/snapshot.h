// A process's statistics at one moment, as plain values, and their form in JSON. Any thread.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/units.h"
#include "core/stats/distribution.h"
#include "core/stats/published.h"

namespace farheap {

// Of the JSON that `stat` and the report give. It changes only when a field goes or changes its meaning.
inline constexpr unsigned kReportVersion = 1;

struct NodeUse {
  std::string url;
  NodeState state = NodeState::kIdle;
  std::uint64_t used_bytes = 0;
};

struct Snapshot {
  std::uint64_t pid = 0;
  std::string command;
  std::string job_id;
  bool has_pager = false;
  bool evicts_by_move = false;
  std::uint64_t most_local_bytes = 0;  // What its caps would allow it; zero if that is not known.

  // `snapshot_fields` describes each of these.
  std::uint64_t local_limit_bytes = 0;
  std::uint64_t job_limit_bytes = 0;
  std::uint64_t cap_bytes = 0;
  std::uint64_t cap_used_bytes = 0;
  std::uint64_t local_bytes = 0;
  std::uint64_t local_peak_bytes = 0;
  std::uint64_t table_bytes = 0;
  std::uint64_t tier_bytes = 0;
  std::uint64_t tier_peak_bytes = 0;
  std::uint64_t far_bytes = 0;
  std::uint64_t footprint_peak_bytes = 0;
  std::uint64_t remote_bytes = 0;
  std::uint64_t remote_peak_bytes = 0;
  std::uint64_t spilled_bytes = 0;
  std::uint64_t degraded_bytes = 0;
  std::uint64_t unmanaged_bytes = 0;
  std::uint64_t faults = 0;
  std::uint64_t major_faults = 0;
  std::uint64_t pages_fetched = 0;
  std::uint64_t pages_prefetched = 0;
  std::uint64_t prefetch_hits = 0;
  std::uint64_t tier_hits = 0;
  std::uint64_t pages_evicted = 0;
  std::uint64_t pages_written = 0;
  std::uint64_t eviction_batches = 0;
  std::uint64_t pages_compressed = 0;
  std::uint64_t compressed_bytes = 0;
  std::uint64_t wire_read_bytes = 0;
  std::uint64_t wire_written_bytes = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t write_doorbells = 0;
  std::uint64_t notifications = 0;
  std::uint64_t pager_wakeups = 0;
  std::uint64_t pager_threads = 0;
  std::uint64_t workers = 0;
  std::uint64_t checksum_failures = 0;
  std::uint64_t reconnections = 0;
  std::uint64_t stall_ns = 0;
  std::uint64_t pager_cpu_ns = 0;
  std::uint64_t elapsed_ns = 0;

  Distribution fault_latency_ns;
  Distribution refault_distance_pages;
  std::vector<NodeUse> nodes;
};

// One number of a snapshot. The table of them yields the JSON, the metrics and the manual's list.
struct SnapshotField {
  enum class Kind : std::uint8_t { kLevel, kTotal };

  std::string_view name;  // One that ends in _seconds is kept in nanoseconds.
  Kind kind;
  std::uint64_t Snapshot::* value;
  std::string_view meaning;

  std::string format(const Snapshot& snapshot) const;
};
std::span<const SnapshotField> snapshot_fields();

// `anonymous_bytes` is all such memory that the kernel counts for the process, ours or not.
Snapshot take_snapshot(const PublishedStats& published, const PublishedJob& job, std::uint64_t pid,
                       std::uint64_t anonymous_bytes, Instant now);

// One line, without its newline.
std::string to_json(const Snapshot& snapshot);

const char* name_of(NodeState state);

}  // namespace farheap
