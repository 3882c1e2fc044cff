#include "transport/host/eviction_route.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/settings/text.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

using Version = std::array<unsigned, 3>;

// The first release of the long-term series, and of all later ones, that is known to be rid of a bug.
struct Mend {
  Version long_term;
  Version mainline;

  bool is_in(const Version& kernel) const {
    return kernel >= mainline ||
           (kernel >= long_term && kernel[0] == long_term[0] && kernel[1] == long_term[1]);
  }
};
constexpr Mend kCrashWithSwap{{6, 12, 37}, {6, 16, 0}};
constexpr Mend kSpinOnHugePage{{6, 12, 118}, {7, 4, 0}};

// These pin the pages that they read into, or never hold any. MOVE cannot see a plain reference.
constexpr auto kPinningFileSystems = std::to_array<std::string_view>(
    {"autofs", "binfmt_misc", "bpf",       "btrfs",   "cgroup",     "cgroup2",    "configfs",  "debugfs",
     "devpts", "devtmpfs",    "efivarfs",  "erofs",   "exfat",      "ext2",       "ext3",      "ext4",
     "f2fs",   "fusectl",     "hugetlbfs", "iso9660", "mqueue",     "nsfs",       "overlay",   "proc",
     "pstore", "ramfs",       "resctrl",   "rootfs",  "rpc_pipefs", "securityfs", "selinuxfs", "squashfs",
     "sysfs",  "tmpfs",       "tracefs",   "vfat",    "xfs"});

bool gives_huge_pages_unasked() {
  const auto says_always = [](const std::string& path) {
    return read_proc_file(path).value_or("").find("[always]") != std::string::npos;
  };
  const std::string directory = "/sys/kernel/mm/transparent_hugepage/";
  return says_always(directory + "enabled") ||
         std::ranges::any_of(paths_like(directory + "hugepages-*/enabled"), says_always);
}

}  // namespace

RouteFacts read_route_facts(bool offers_move, std::string mounts) {
  utsname host{};
  uname(&host);
  return {.release = host.release,
          .offers_move = offers_move,
          .has_swap = std::ranges::count(read_proc_file("/proc/swaps").value_or(""), '\n') > 1,
          .has_huge_pages = gives_huge_pages_unasked(),
          .mounts = std::move(mounts)};
}

std::string reason_against_move(const RouteFacts& facts) {
  if (!facts.offers_move) return "MOVE needs Linux 6.8 or later";
  Version kernel{};
  std::sscanf(facts.release.c_str(), "%u.%u.%u", kernel.data(), &kernel[1],
              &kernel[2]);  // NOLINT(cert-err34-c)
  if (facts.has_swap && !kCrashWithSwap.is_in(kernel)) return "MOVE can crash this kernel while swap is on";
  if (facts.has_huge_pages && !kSpinOnHugePage.is_in(kernel))
    return "MOVE can hang this kernel on a huge page";
  for (const std::string_view line : split(facts.mounts, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 3 || std::ranges::count(kPinningFileSystems, fields[2]) != 0) continue;
    return "MOVE could lose a direct read from the " + std::string{fields[2]} + " file system at " +
           std::string{fields[1]};
  }
  return {};
}

}  // namespace farheap
