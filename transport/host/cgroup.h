// Where a process's cgroups are, and how much processor time they allow it. Any thread may call these.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace farheap {

struct CgroupChain {
  bool is_v2 = false;
  std::vector<std::string> directories;  // The process's own, then each one above it that is in sight.
};

// `process` is a directory in /proc.
CgroupChain cgroups_of(const std::string& process, std::string_view controller);
// The tightest quota, in whole cores, as a container's CPU limit sets it.
std::optional<std::size_t> cpu_quota_of(const std::string& process);

}  // namespace farheap
