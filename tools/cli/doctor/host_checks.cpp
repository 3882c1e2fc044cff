#include "tools/cli/doctor/host_checks.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>

#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "tools/cli/installation.h"
#include "transport/host/eviction_route.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/host/processor.h"
#include "transport/host/userfaultfd_access.h"
#include "transport/os/descriptor.h"
#include "transport/os/library.h"

namespace farheap::cli {
namespace {

using enum Verdict;

constexpr std::uint64_t kMoveFeature = std::uint64_t{1} << 16;  // Newer than Debian 12's headers.
constexpr std::uint64_t kRdmaLockedBytes = 8 * kMiB;
constexpr std::uint64_t kStrictOvercommit = 2;

std::string line_of(const std::string& path) { return std::string(trim(read_proc_file(path).value_or(""))); }

bool uses_rdma(const Settings& settings) {
  return std::ranges::count(settings.remote, Scheme::kRdma, &NodeUrl::scheme) != 0;
}

Finding check_library() {
  const Result<std::string> path = library_path();
  return path.ok() ? Finding{kOk, "library", *path} : failure("library", path.status());
}

Finding check_agent() {
  const Result<std::string> path = agent_path();
  return path.ok() ? Finding{kOk, "agent", *path} : failure("agent", path.status());
}

bool can_move(const uffdio_api& api) { return (api.features & kMoveFeature) != 0; }

Finding check_kernel(const uffdio_api& api) {
  utsname host{};
  uname(&host);
  const std::string kernel = std::string("Linux ") + host.release;
  if ((api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) == 0) {
    return {kFail,
            "kernel",
            kernel + " cannot write-protect through userfaultfd",
            {format_text("boot Linux %s or later", processor::kOldestLinux)}};
  }
  return {kOk, "kernel", kernel + (can_move(api) ? ", with MOVE and write-protect" : ", with write-protect")};
}

Finding check_route(const uffdio_api& api, const Settings& settings) {
  const std::string reason =
      reason_against_move(read_route_facts(can_move(api), line_of("/proc/self/mounts")));
  if (settings.eviction == EvictionRoute::kWriteProtect)
    return {kOk, "eviction", "protect, as FARHEAP_EVICTION says"};
  if (reason.empty()) return {kOk, "eviction", "move, the faster route"};
  if (settings.eviction != EvictionRoute::kMove) return {kOk, "eviction", "protect, because " + reason};
  return {can_move(api) ? kNote : kFail,
          "eviction",
          "FARHEAP_EVICTION is move, but " + reason,
          {"unset FARHEAP_EVICTION"}};
}

Finding check_seccomp(bool has_userfaultfd) {
  if (proc_field(line_of("/proc/self/status"), "Seccomp:").value_or(0) == 0)
    return {kOk, "seccomp", "no filter"};
  if (has_userfaultfd) return {kOk, "seccomp", "a filter is in force, and userfaultfd gets past it"};
  return {kNote,
          "seccomp",
          "a filter is in force, which may be what blocks userfaultfd",
          {"docker run --device /dev/userfaultfd ..."}};
}

Finding check_memory(const Settings& settings) {
  const std::optional<std::uint64_t> cgroup = cgroup_limit_bytes();
  std::string text = format_size(ram_bytes()) + " of RAM, " +
                     (cgroup ? "a cgroup limit of " + format_size(*cgroup) : "no cgroup limit");
  if (settings.job_local_bytes != 0) text += "; a job may keep " + format_size(settings.job_local_bytes);
  text += settings.has_local ? "; each process may keep " + format_size(settings.local_bytes)
                             : "; all processes share what is free";
  return {kOk, "memory", text};
}

Finding check_overcommit() {
  if (parse_number(line_of("/proc/sys/vm/overcommit_memory")) != kStrictOvercommit) {
    return {kOk, "overcommit", "a heap may be larger than this host's RAM"};
  }
  return {kNote,
          "overcommit",
          "strict, so far memory counts against this host's commit limit",
          {"sudo sysctl vm.overcommit_memory=0"}};
}

Finding check_memlock(const Settings& settings) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount()) return {kOk, "memlock", "unlimited"};
  const std::string text = format_size(limit.rlim_cur) + "; only rdma needs any, " +
                           format_size(kRdmaLockedBytes) + " in a client and its whole capacity in a node";
  if (limit.rlim_cur >= kRdmaLockedBytes || !uses_rdma(settings)) return {kOk, "memlock", text};
  return {kFail,
          "memlock",
          text,
          {limit.rlim_max >= kRdmaLockedBytes ? "ulimit -l " + std::to_string(kRdmaLockedBytes / kKiB)
                                              : "echo '* - memlock unlimited' | sudo tee "
                                                "/etc/security/limits.d/rdma.conf  # then log in again"}};
}

Finding check_rdma(const Settings& settings) {
  const Verdict if_wanting = uses_rdma(settings) ? kFail : kNote;
  std::string ports;
  bool any_active = false;
  for (const std::string& path : paths_like("/sys/class/infiniband/*/ports/*")) {
    const std::vector<std::string_view> parts = split(path, '/');
    const std::string state = lower(line_of(path + "/state"));  // "4: ACTIVE"
    any_active |= state.ends_with(" active");
    ports.append(ports.empty() ? "" : ", ").append(parts[3]).append(" port ").append(parts.back());
    ports += " " + state.substr(state.find(' ') + 1) + " (" + line_of(path + "/link_layer") + ")";
  }
  if (ports.empty() && !uses_rdma(settings)) return {kOk, "rdma", "no device; tcp and shm need none"};
  if (ports.empty()) {
    return {kFail,
            "rdma",
            "no device; use tcp://, or try out Soft-RoCE on a network interface",
            {"sudo rdma link add rxe0 type rxe netdev eth0"}};
  }
  if (!any_active)
    return {if_wanting, "rdma", ports + "; check the cable and the subnet manager", {"rdma link show"}};
  if (!Library::load("libibverbs.so.1", "libibverbs1").ok()) {
    return {if_wanting,
            "rdma",
            ports + ", but no libibverbs",
            {"sudo apt-get install libibverbs1 ibverbs-providers"}};
  }
  const auto is_open_to_us = [](const std::string& path) { return access(path.c_str(), R_OK | W_OK) == 0; };
  if (std::ranges::none_of(paths_like("/dev/infiniband/uverbs*"), is_open_to_us)) {
    return {if_wanting,
            "rdma",
            ports + ", but /dev/infiniband is missing or closed to this user",
            {"sudo apt-get install rdma-core && sudo modprobe ib_uverbs",
             "docker run --device /dev/infiniband ..."}};
  }
  return {kOk, "rdma", ports};
}

}  // namespace

Finding failure(const std::string& subject, const Status& status) {
  const std::string& message = status.message();
  const std::size_t end = message.find("; ");
  if (end == std::string::npos) return {kFail, subject, message};
  return {kFail, subject, message.substr(0, end), {message.substr(end + 2)}};
}

std::vector<Finding> check_host(const Settings& settings) {
  std::vector<Finding> findings = {check_library(), check_agent()};
  const Result<int> userfaultfd = open_userfaultfd(-1);
  if (userfaultfd.ok()) {
    const Descriptor owned{*userfaultfd};
    findings.push_back({kOk, "userfaultfd", "usable, for faults inside system calls too"});
    uffdio_api api{.api = UFFD_API};
    ioctl(owned.get(), UFFDIO_API, &api);
    findings.insert(findings.end(), {check_kernel(api), check_route(api, settings)});
  } else {
    findings.push_back(failure("userfaultfd", userfaultfd.status()));
  }
  findings.insert(findings.end(), {check_seccomp(userfaultfd.ok()), check_memory(settings),
                                   check_overcommit(), check_memlock(settings), check_rdma(settings)});
  return findings;
}

}  // namespace farheap::cli
