#include "core/stats/advice.h"

#include <algorithm>
#include <cinttypes>
#include <utility>

#include "core/base/status.h"
#include "core/settings/quantities.h"
#include "core/stats/miss_curve.h"
#include "core/stats/plain_text.h"

namespace farheap {
namespace {

constexpr std::uint64_t kLeastUnmanagedBytes = 32 * kMiB;

// The pager cannot time the switch to its thread and back, which on a fast channel is most of a fault.
constexpr std::uint64_t kUntimedNsPerFault = 8'000;
// Below this it waits for something other than pages: a node that is away, or room for new memory.
constexpr std::uint64_t kLeastFetchesPerSecond = 100;
constexpr std::uint64_t kNsPerSecond = 1'000'000'000;

std::string name_of_process(const Snapshot& snapshot) {
  return format_text("%s (pid %" PRIu64 ")", printable(snapshot.command).c_str(), snapshot.pid);
}

std::string remedy_for_thrashing(const Snapshot& snapshot) {
  std::uint64_t better = 2 * snapshot.local_limit_bytes;
  for (const MissPoint& point : miss_curve(snapshot)) {
    better = point.limit_bytes;
    if (point.pages_fetched <= snapshot.pages_fetched / 4) break;
  }
  const std::string size = format_size(better);
  if (snapshot.cap_bytes != 0 && better > snapshot.most_local_bytes) {
    return "it needs about " + size + ", for which its cap of " + format_size(snapshot.cap_bytes) +
           " has no room; ask for a larger cap, or run less beside it";
  }
  if (snapshot.job_limit_bytes != 0) {
    return "raise FARHEAP_JOB_LOCAL and FARHEAP_LOCAL until it gets about " + size +
           ", or run fewer processes";
  }
  return format_text("raise FARHEAP_LOCAL to about %s, or at once with: farheap limit %" PRIu64 " %s",
                     size.c_str(), snapshot.pid, size.c_str());
}

}  // namespace

bool could_be_mostly_unmanaged(std::uint64_t anonymous_bytes, std::uint64_t limit_bytes) {
  return anonymous_bytes > std::max(kLeastUnmanagedBytes, limit_bytes / 2);
}

std::optional<std::string> advise_on_unmanaged(const Snapshot& snapshot, const Unpageable& memory) {
  const std::uint64_t bytes = memory.shared_bytes + memory.locked_bytes + memory.other_bytes;
  const bool fills_cap = snapshot.cap_bytes != 0 && bytes > snapshot.cap_bytes / 2;
  if (!fills_cap && (bytes <= snapshot.footprint_peak_bytes ||
                     !could_be_mostly_unmanaged(bytes, snapshot.local_limit_bytes)))
    return std::nullopt;
  const std::uint64_t largest = std::max({memory.shared_bytes, memory.locked_bytes, memory.other_bytes});
  const char* const kind =
      largest == memory.shared_bytes
          ? "shared memory. Have it use private memory (in Java, another collector than ZGC)"
      : largest == memory.locked_bytes ? "locked or pinned memory. Have it lock less"
                                       : "changed pages of files, or small stacks. Have it use the heap";
  return name_of_process(snapshot) + " keeps " + format_size(bytes) + " where farheap cannot page it, " +
         (fills_cap ? "under a cap of " + format_size(snapshot.cap_bytes)
                    : "on top of its limit of " + format_size(snapshot.local_limit_bytes)) +
         ": " + format_size(largest) + " is " + kind + ", or allow for that much";
}

std::optional<std::string> ThrashWatch::observe(const Snapshot& snapshot) {
  const Mark now{snapshot.elapsed_ns, snapshot.stall_ns + snapshot.major_faults * kUntimedNsPerFault,
                 snapshot.pages_fetched};
  const Mark before = std::exchange(previous_, now);
  const std::uint64_t interval_ns = now.elapsed_ns - before.elapsed_ns;
  if (2 * (now.waited_ns - before.waited_ns) < interval_ns ||
      now.pages_fetched - before.pages_fetched < interval_ns / (kNsPerSecond / kLeastFetchesPerSecond)) {
    start_ = now;
  }
  const Duration lasted{now.elapsed_ns - start_.elapsed_ns};
  if (lasted < kWindow) return std::nullopt;
  return name_of_process(snapshot) + " is thrashing: it spent most of the last " + format_duration(lasted) +
         " waiting for pages, with a limit of " + format_size(snapshot.local_limit_bytes) + "; " +
         remedy_for_thrashing(snapshot);
}

}  // namespace farheap
