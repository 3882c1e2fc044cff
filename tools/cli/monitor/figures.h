// A process's rates over an interval, and the short forms in which the commands show numbers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/stats/snapshot.h"
#include "tools/cli/command.h"

namespace farheap::cli {

struct Rates {
  double faults = 0;  // Each of these four is for one second.
  double fetched_bytes = 0;
  double written_bytes = 0;
  double wire_bytes = 0;  // Of the whole job, both ways.
  double stalled = 0;     // As a share of the interval. Several threads can take it past 1.
  double pager_cpu = 0;   // In processors.
  std::optional<double> prefetch_accuracy;
  std::optional<double> tier_share;  // Of the pages fetched.
  Duration p50{};                    // Zero without faults.
  Duration p99{};
};

// If `before` is of another pager, or empty, the interval is the pager's whole life.
Rates rates_between(const Snapshot& before, const Snapshot& after);

// The paging processes of one job, together.
struct JobTotals {
  std::uint64_t processes = 0;
  std::uint64_t local_bytes = 0;
  std::uint64_t remote_bytes = 0;
  std::uint64_t cap_bytes = 0;  // Zero for none. Of the tightest, if they are in several cgroups.
  std::uint64_t cap_used_bytes = 0;

  void add(const Snapshot& process);
};
using Jobs = std::map<std::string, JobTotals>;  // By id.
Jobs jobs_of(const std::vector<Snapshot>& processes);

// At most five characters each. What is unknown is "-".
std::string format_count(double count);
std::string format_byte_rate(double bytes);
std::string format_share(std::optional<double> share);
std::string format_latency(Duration latency);
// How many times smaller the job's compressed pages are.
std::string format_ratio(const Snapshot& snapshot);

// The value of --every, or `otherwise`.
Result<Duration> interval_from(const Arguments& arguments, Duration otherwise);

}  // namespace farheap::cli
