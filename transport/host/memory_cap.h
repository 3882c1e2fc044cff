// What limits a process's memory on this host, and how near it is. Any thread may call these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/budget/budget.h"

namespace farheap {

// A cgroup that has a limit, of version 1 or 2, or the host itself.
class MemoryCap {
 public:
  static MemoryCap of_host();
  // Nothing unless the cgroup in `directory` has a limit.
  static std::optional<MemoryCap> of_cgroup(const std::string& directory, bool is_v2);

  bool is_host() const { return limit_files_.empty(); }
  // As it was when this was made.
  std::uint64_t bytes() const { return bytes_; }
  // The same for every process under this cap.
  std::uint64_t identity() const;

  // These allocate nothing, and keep no descriptor.
  std::optional<CapReading> read() const;
  std::uint64_t oom_kills() const;

 private:
  std::optional<std::uint64_t> read_limit() const;

  std::vector<std::string> limit_files_;
  std::string usage_file_;
  std::string statistics_file_;
  std::string events_file_;
  bool is_v2_ = false;
  std::uint64_t bytes_ = 0;
};

// The caps of a process's cgroup and its ancestors, the tightest first. `process` is its directory in /proc.
std::vector<MemoryCap> cgroup_caps(const std::string& process = "/proc/self");
// The tightest of those, or the host if it has less.
MemoryCap tightest_cap(const std::string& process = "/proc/self");

}  // namespace farheap
