#include "preload/agent/kernel/numa_placer.h"

#include <linux/mempolicy.h>
#include <sys/prctl.h>

#include <algorithm>
#include <bitset>
#include <cstdio>
#include <utility>

#include "core/base/status.h"
#include "core/paging/fetch/streams.h"
#include "core/settings/text.h"
#include "transport/host/proc_files.h"
#include "transport/host/raw_call.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxNodes = 1024;
constexpr std::size_t kMaxFaulters = 512;
// Threads seldom change nodes, and asking costs as much as a fault.
constexpr Duration kLocationLifetime = std::chrono::milliseconds{50};

// Empty on a host of one node, under a policy of the user's such as `numactl --interleave`, and under a
// seccomp filter, which may kill for asking.
std::vector<int> find_nodes_of_processors() {
  int policy = -1;
  if (paths_like("/sys/devices/system/node/node[0-9]*").size() < 2 || prctl(PR_GET_SECCOMP) != 0 ||
      raw::call(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0 || policy != MPOL_DEFAULT)
    return {};
  std::vector<int> nodes;
  for (const std::string& path : paths_like("/sys/devices/system/node/node[0-9]*/cpu[0-9]*")) {
    const std::vector<std::string_view> parts = split(path, '/');
    const std::size_t processor = parse_number(parts.back().substr(3)).value_or(0);
    nodes.resize(std::max(nodes.size(), processor + 1), -1);
    nodes[processor] =
        static_cast<int>(parse_number(parts[parts.size() - 2].substr(4)).value_or(0) % kMaxNodes);
  }
  return nodes;
}

const std::vector<int>& nodes_of_processors() {
  static const std::vector<int> nodes = find_nodes_of_processors();
  return nodes;
}

Page distance(Page one, Page other) { return std::max(one, other) - std::min(one, other); }

int node_of(int process_directory, std::uint32_t thread) {
  constexpr std::size_t kFieldAfterName = 36;
  const std::string stat =
      read_proc_file(format_text("task/%u/stat", thread), process_directory).value_or("");
  const std::vector<std::string_view> fields = split(std::string_view{stat}.substr(stat.rfind(')') + 1), ' ');
  const auto processor =
      fields.size() > kFieldAfterName ? parse_number(fields[kFieldAfterName]) : std::nullopt;
  return processor && *processor < nodes_of_processors().size() ? nodes_of_processors()[*processor] : -1;
}

}  // namespace

void NumaPlacer::on_fault(int process_directory, std::uint32_t thread, Page page) {
  if (nodes_of_processors().empty()) return;
  const Instant now = monotonic_now();
  auto faulter = std::ranges::find(faulters_, thread, &Faulter::thread);
  if (faulter == faulters_.end()) {
    if (faulters_.size() == kMaxFaulters)
      faulters_.erase(std::ranges::min_element(faulters_, {}, &Faulter::faulted_at));
    faulter = faulters_.insert(faulters_.end(), {.thread = thread, .first_seen_at = now});
  }
  faulter->page = page;
  faulter->faulted_at = now;
  // A new thread often moves, or pins itself, just after its first faults.
  if (now - faulter->located_at > std::min(kLocationLifetime, (now - faulter->first_seen_at) / 8)) {
    faulter->node = node_of(process_directory, thread);
    faulter->located_at = now;
  }
  // A thread that has gone quiet must not be taken for the owner of what another now touches. Elsewhere it
  // stays, since what was read ahead for it may have yet to arrive.
  std::erase_if(faulters_, [&](const Faulter& other) {
    return now - other.faulted_at > 2 * kLocationLifetime &&
           distance(page, other.page) < Streams::kMaxWindowPages;
  });
}

void NumaPlacer::prepare_for(Page page) const {
  thread_local int preferred = -1;
  if (faulters_.empty()) return;
  const auto from_page = [page](const Faulter& faulter) { return distance(page, faulter.page); };
  const int node = std::ranges::min_element(faulters_, {}, from_page)->node;
  if (node < 0 || std::exchange(preferred, node) == node) return;
  std::bitset<kMaxNodes> mask;
  raw::call(SYS_set_mempolicy, MPOL_PREFERRED, &mask.set(node), kMaxNodes + 1);
}

}  // namespace farheap
