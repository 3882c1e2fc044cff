#include "transport/host/memory_limit.h"

#include <linux/capability.h>
#include <sys/sysinfo.h>

#include "core/base/log.h"
#include "transport/host/memory_cap.h"
#include "transport/host/raw_call.h"

namespace farheap {

std::optional<std::uint64_t> cgroup_limit_bytes(const std::string& process) {
  const std::vector<MemoryCap> caps = cgroup_caps(process);
  return caps.empty() ? std::nullopt : std::optional{caps.front().bytes()};
}

std::uint64_t ram_bytes() {
  struct sysinfo host{};
  CHECK(sysinfo(&host) == 0);
  return std::uint64_t{host.totalram} * host.mem_unit;
}

std::uint64_t host_memory_bytes() { return host_memory_bytes_of("/proc/self"); }

std::uint64_t host_memory_bytes_of(const std::string& process) { return tightest_cap(process).bytes(); }

bool may_lock_any_amount() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  raw::call(SYS_capget, &header, sets.data());
  return (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

}  // namespace farheap
