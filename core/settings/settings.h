// A process's settings, parsed and checked.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/units.h"
#include "core/settings/node_url.h"

namespace farheap {

enum class EvictionRoute : std::uint8_t { kAuto, kMove, kWriteProtect };

enum class When : std::uint8_t { kAuto, kOn, kOff };

// Empty or zero where farheap chooses.
struct RdmaSettings {
  std::string device;
  std::uint8_t port = 0;
  std::uint16_t partition_key = 0;
  std::uint8_t service_level = 0;
  std::uint8_t traffic_class = 0;
};

struct Settings {
  std::uint64_t local_bytes = 0;
  bool has_local = false;  // The user set it. If not, it is the cgroup's limit, else the host's memory.
  std::uint64_t job_local_bytes = 0;   // Zero for no limit.
  std::vector<NodeUrl> remote;         // Empty for a disk of this host.
  std::uint64_t remote_max_bytes = 0;  // Zero for no limit.
  unsigned redundancy = 1;
  std::string spill_directory;
  bool strict = false;
  Duration timeout = std::chrono::seconds{60};
  std::string key_file;
  std::string piped_key;  // The key itself, if `farheap run` read it from a pipe. A key file comes first.
  When encrypt = When::kAuto;
  When compress = When::kAuto;
  std::vector<std::string> only;
  std::vector<std::string> except;
  std::string report_file;
  std::string log_file;
  EvictionRoute eviction = EvictionRoute::kAuto;
  unsigned threads = 0;  // Zero for as many as the job earns.
  RdmaSettings rdma;
  std::string job_id;  // Empty in the first process of a job, until it has made one up.
};

}  // namespace farheap
