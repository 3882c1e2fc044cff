#include "transport/host/memory_limit.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <vector>

#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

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

void tighten(std::optional<std::uint64_t>& limit, const std::string& file) {
  // No limit is "max" in v2, and a number near 2^63 in v1.
  const std::optional<std::uint64_t> bytes = parse_number(trim(read_proc_file(file).value_or("")));
  if (bytes && *bytes <= limit.value_or(kMaxSizeBytes)) limit = bytes;
}

// Reads the limits of the cgroup at `below` the mount point, and of each one above it.
std::optional<std::uint64_t> tightest_limit(const std::string& mount_point, std::string below, bool is_v2) {
  std::optional<std::uint64_t> limit;
  if (below == "/") below.clear();
  for (;; below.resize(below.rfind('/'))) {
    tighten(limit, mount_point + below + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes"));
    if (is_v2) tighten(limit, mount_point + below + "/memory.high");
    if (!below.starts_with('/')) return limit;
  }
}

}  // namespace

std::optional<std::uint64_t> cgroup_limit_bytes(const std::string& process) {
  const std::string memberships = read_proc_file(process + "/cgroup").value_or("");
  const std::optional<Cgroup> cgroup = find_memory_cgroup(memberships);
  if (!cgroup) return std::nullopt;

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
    return tightest_limit(view + unescape(fields[kMountPoint]), std::string(cgroup->path.substr(root.size())),
                          cgroup->is_v2);
  }
  return std::nullopt;
}

std::uint64_t ram_bytes() {
  struct sysinfo host{};
  CHECK(sysinfo(&host) == 0);
  return std::uint64_t{host.totalram} * host.mem_unit;
}

std::uint64_t host_memory_bytes() { return host_memory_bytes_of("/proc/self"); }

std::uint64_t host_memory_bytes_of(const std::string& process) {
  return std::min(cgroup_limit_bytes(process).value_or(kMaxSizeBytes), ram_bytes());
}

}  // namespace farheap
