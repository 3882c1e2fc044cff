#include "transport/host/cgroup.h"

#include <algorithm>

#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

struct Cgroup {
  bool is_v2 = false;
  std::string_view path;
};

bool lists(std::string_view names, std::string_view name) {
  return std::ranges::count(split(names, ','), name) != 0;
}

// Lines read ID:CONTROLLERS:PATH. Where both versions are mounted, v1 has the controller if it lists it.
std::optional<Cgroup> find_cgroup(std::string_view memberships, std::string_view controller) {
  std::optional<Cgroup> unified;
  for (std::string_view line : split(memberships, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string_view path = line.substr(line.find(':') + 1);
    if (lists(controllers, controller)) return Cgroup{.path = path};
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

std::vector<std::string> directories_along(const std::string& mount_point, std::string below) {
  std::vector<std::string> directories;
  if (below == "/") below.clear();
  for (;; below.resize(below.rfind('/'))) {
    directories.push_back(mount_point + below);
    if (!below.starts_with('/')) return directories;
  }
}

}  // namespace

CgroupChain cgroups_of(const std::string& process, std::string_view controller) {
  const std::string memberships = read_proc_file(process + "/cgroup").value_or("");
  const std::optional<Cgroup> cgroup = find_cgroup(memberships, controller);
  if (!cgroup) return {};

  // Lines read ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS.
  constexpr std::size_t kRoot = 3;
  constexpr std::size_t kMountPoint = 4;
  const std::string mounts = read_proc_file(process + "/mountinfo").value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    if (line.find(cgroup->is_v2 ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() <= kMountPoint || (!cgroup->is_v2 && !lists(fields.back(), controller))) continue;
    // A container sees only its own part of the tree.
    const std::string root = fields[kRoot] == "/" ? "" : unescape(fields[kRoot]);
    if (!(std::string(cgroup->path) + '/').starts_with(root + '/')) continue;
    const std::string view = process == "/proc/self" ? "" : process + "/root";
    return {cgroup->is_v2, directories_along(view + unescape(fields[kMountPoint]),
                                             std::string(cgroup->path.substr(root.size())))};
  }
  return {};
}

// No quota is "max" in v2, and -1 in v1.
std::optional<std::size_t> cpu_quota_of(const std::string& process) {
  const CgroupChain chain = cgroups_of(process, "cpu");
  std::optional<std::size_t> cores;
  for (const std::string& directory : chain.directories) {
    const auto read = [&](const char* file) {
      return std::string{trim(read_proc_file(directory + file).value_or(""))};
    };
    const std::string text =
        chain.is_v2 ? read("/cpu.max") : read("/cpu.cfs_quota_us") + ' ' + read("/cpu.cfs_period_us");
    const std::vector<std::string_view> fields = split(text, ' ');
    if (fields.size() != 2) continue;
    const std::optional<std::uint64_t> quota = parse_number(fields[0]);
    const std::uint64_t period = parse_number(fields[1]).value_or(0);
    if (quota && period != 0) cores = std::min(cores.value_or(SIZE_MAX), *quota / period);
  }
  return cores;
}

}  // namespace farheap
