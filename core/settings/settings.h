// A process's settings, parsed and checked.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/units.h"
#include "core/settings/node_url.h"

namespace farheap {

enum class EvictionRoute : std::uint8_t { kAuto, kMove, kWriteProtect };

struct Settings {
  std::uint64_t local_bytes = 0;
  std::uint64_t job_local_bytes = 0;   // Zero for no limit.
  std::vector<NodeUrl> remote;         // Empty for the private node.
  std::uint64_t remote_max_bytes = 0;  // Zero for no limit.
  unsigned redundancy = 1;
  std::string spill_directory;
  bool strict = false;
  Duration timeout = std::chrono::seconds{60};
  std::string key_file;
  bool encrypt = false;
  std::vector<std::string> only;
  std::vector<std::string> except;
  std::string report_file;
  std::string log_file;
  EvictionRoute eviction = EvictionRoute::kAuto;
  std::string job_id;  // Empty in the first process of a job, until it has made one up.
};

}  // namespace farheap
