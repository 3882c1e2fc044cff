#include "transport/host/memory_cap.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "transport/host/cgroup.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/host/raw_call.h"

namespace farheap {
namespace {

// The kernel writes dirty pages back rather than kill for them, but needs some room to do so.
constexpr std::uint64_t kMaxDirtyDivisor = 16;

std::optional<std::uint64_t> number_in(const std::string& file) {
  std::array<char, 32> buffer;
  return parse_number(trim(read_start_of(file.c_str(), buffer)));
}

}  // namespace

MemoryCap MemoryCap::of_host() {
  MemoryCap host;
  host.bytes_ = ram_bytes();
  host.events_file_ = "/proc/vmstat";
  return host;
}

std::optional<MemoryCap> MemoryCap::of_cgroup(const std::string& directory, bool is_v2) {
  MemoryCap cap;
  cap.limit_files_.push_back(directory + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes"));
  if (is_v2) cap.limit_files_.push_back(directory + "/memory.high");
  const std::optional<std::uint64_t> bytes = cap.read_limit();
  if (!bytes) return std::nullopt;
  cap.bytes_ = *bytes;
  cap.is_v2_ = is_v2;
  cap.usage_file_ = directory + (is_v2 ? "/memory.current" : "/memory.usage_in_bytes");
  cap.statistics_file_ = directory + "/memory.stat";
  cap.events_file_ = directory + (is_v2 ? "/memory.events" : "/memory.oom_control");
  return cap;
}

// No limit is "max" in v2, and a number near 2^63 in v1.
std::optional<std::uint64_t> MemoryCap::read_limit() const {
  std::optional<std::uint64_t> limit;
  for (const std::string& file : limit_files_) {
    const std::optional<std::uint64_t> bytes = number_in(file);
    if (bytes && *bytes <= limit.value_or(kMaxSizeBytes)) limit = bytes;
  }
  return limit;
}

std::uint64_t MemoryCap::identity() const {
  struct stat status{};
  return is_host() || raw::stat(usage_file_.c_str(), &status) != 0 ? 0 : status.st_ino;
}

std::optional<CapReading> MemoryCap::read() const {
  std::array<char, 4096> buffer;
  if (is_host()) {
    const std::optional<std::uint64_t> available =
        proc_field(read_start_of("/proc/meminfo", buffer), "MemAvailable:");
    if (!available) return std::nullopt;
    return CapReading{
        .cap_bytes = bytes_, .used_bytes = bytes_ - std::min(bytes_, *available), .is_host = true};
  }
  const std::optional<std::uint64_t> usage = number_in(usage_file_);
  if (!usage) return std::nullopt;
  const std::string_view text = read_start_of(statistics_file_.c_str(), buffer);
  const auto field = [&](const char* in_v1, const char* in_v2) {
    return proc_field(text, is_v2_ ? in_v2 : in_v1).value_or(0);
  };
  const std::uint64_t cap = read_limit().value_or(kMaxSizeBytes);
  const std::uint64_t files =
      field("total_inactive_file ", "inactive_file ") + field("total_active_file ", "active_file ");
  const std::uint64_t dirty =
      field("total_dirty ", "file_dirty ") + field("total_writeback ", "file_writeback ");
  const std::uint64_t cache = std::min(*usage, files - std::min({files, dirty, cap / kMaxDirtyDivisor}) +
                                                   (is_v2_ ? field("", "slab_reclaimable ") : 0));
  // The cache's count lags while the kernel reclaims it, so what is known to stay is a lower bound.
  const std::uint64_t staying = field("total_rss ", "anon ") + field("total_shmem ", "shmem ");
  const std::uint64_t used = std::max(*usage - cache, std::min(staying, *usage));
  return CapReading{.cap_bytes = cap,
                    .used_bytes = used,
                    .cache_bytes = *usage - used,
                    .major_faults = field("total_pgmajfault ", "pgmajfault ")};
}

std::uint64_t MemoryCap::oom_kills() const {
  std::array<char, 8192> buffer;
  return proc_field(read_start_of(events_file_.c_str(), buffer), "oom_kill ").value_or(0);
}

std::vector<MemoryCap> cgroup_caps(const std::string& process) {
  const CgroupChain chain = cgroups_of(process, "memory");
  std::vector<MemoryCap> caps;
  for (const std::string& directory : chain.directories) {
    if (std::optional<MemoryCap> cap = MemoryCap::of_cgroup(directory, chain.is_v2))
      caps.push_back(std::move(*cap));
  }
  std::ranges::sort(caps, {}, &MemoryCap::bytes);
  return caps;
}

MemoryCap tightest_cap(const std::string& process) {
  std::vector<MemoryCap> caps = cgroup_caps(process);
  return !caps.empty() && caps.front().bytes() < ram_bytes() ? std::move(caps.front()) : MemoryCap::of_host();
}

}  // namespace farheap
