// How much memory a process may use on this host. Any thread may call these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace farheap {

// The tightest memory limit of a process's cgroup and its ancestors, in cgroup v1 or v2. `process` is its
// directory in /proc.
std::optional<std::uint64_t> cgroup_limit_bytes(const std::string& process = "/proc/self");

std::uint64_t ram_bytes();

// The cgroup's limit if that is below the host's RAM, else the RAM.
std::uint64_t host_memory_bytes();
std::uint64_t host_memory_bytes_of(const std::string& process);

// Whether this process has CAP_IPC_LOCK.
bool may_lock_any_amount();

}  // namespace farheap
