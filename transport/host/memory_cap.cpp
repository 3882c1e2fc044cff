#include "transport/host/memory_cap.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/host/raw_call.h"

namespace farheap {
namespace {

// The kernel writes dirty pages back rather than kill for them, but needs some room to do so.
constexpr std::uint64_t kMaxDirtyDivisor = 16;

struct Cgroup {
  bool is_v2 = false;
  std::string_view path;
};

bool lists_memory(std::string_view names) { return std::ranges::count(split(names, ','), "memory") != 0; }

// Lines read ID:CONTROLLERS:PATH. Where both versions are mounted, v1 has the controller if it lists it.
std::optional<Cgroup> find_memory_cgroup(std::string_view memberships) {
  std::optional<Cgroup> unified;
  for (std::string_view line : split(memberships, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string_view path = line.substr(line.find(':') + 1);
    if (lists_memory(controllers)) return Cgroup{.path = path};
    if (controllers.empty()) unified = Cgroup{.is_v2 = true, .path = path};
  }
  return unified;
}

// mountinfo writes a space, for one, as \040.
std::string unescape(std::string_view field) {
  std::string text;
  while (!field.empty()) {
    const bool is_escape = field.size() >= 4 && field[0] == '\\';
    text += is_escape ? static_cast<char>((field[1] - '0') * 64 + (field[2] - '0') * 8 + field[3] - '0')
                      : field[0];
    field.remove_prefix(is_escape ? 4 : 1);
  }
  return text;
}

// The caps of the cgroup at `below` the mount point, and of each one above it.
std::vector<MemoryCap> caps_along(const std::string& mount_point, std::string below, bool is_v2) {
  std::vector<MemoryCap> caps;
  if (below == "/") below.clear();
  for (;; below.resize(below.rfind('/'))) {
    if (std::optional<MemoryCap> cap = MemoryCap::of_cgroup(mount_point + below, is_v2))
      caps.push_back(std::move(*cap));
    if (!below.starts_with('/')) break;
  }
  std::ranges::sort(caps, {}, &MemoryCap::bytes);
  return caps;
}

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
  const std::string memberships = read_proc_file(process + "/cgroup").value_or("");
  const std::optional<Cgroup> cgroup = find_memory_cgroup(memberships);
  if (!cgroup) return {};

  // Lines read ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS.
  constexpr std::size_t kRoot = 3;
  constexpr std::size_t kMountPoint = 4;
  const std::string mounts = read_proc_file(process + "/mountinfo").value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    if (line.find(cgroup->is_v2 ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() <= kMountPoint || (!cgroup->is_v2 && !lists_memory(fields.back()))) continue;
    // A container sees only its own part of the tree.
    const std::string root = fields[kRoot] == "/" ? "" : unescape(fields[kRoot]);
    if (!(std::string(cgroup->path) + '/').starts_with(root + '/')) continue;
    const std::string view = process == "/proc/self" ? "" : process + "/root";
    return caps_along(view + unescape(fields[kMountPoint]), std::string(cgroup->path.substr(root.size())),
                      cgroup->is_v2);
  }
  return {};
}

MemoryCap tightest_cap(const std::string& process) {
  std::vector<MemoryCap> caps = cgroup_caps(process);
  return !caps.empty() && caps.front().bytes() < ram_bytes() ? std::move(caps.front()) : MemoryCap::of_host();
}

}  // namespace farheap
