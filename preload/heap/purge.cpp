#include "preload/heap/purge.h"

#include <algorithm>
#include <utility>

#include "preload/attach/runtime.h"
#include "preload/base/raw.h"
#include "preload/heap/jemalloc.h"

namespace farheap::purge {
namespace {

constexpr std::uint64_t kBytesBetweenLooks = 512 * kKiB;
// A thread purges when what it holds has fallen by this share of the limit.
constexpr std::uint64_t kLimitDivisor = 16;
constexpr std::uint64_t kLeastFallBytes = 2 * kMiB;
constexpr std::uint64_t kMostFallBytes = 256 * kMiB;

bool find_total(const char* name, const std::uint64_t*& total) {
  std::size_t bytes = sizeof total;
  return mallctl(name, static_cast<void*>(&total), &bytes, nullptr, 0) == 0;
}

}  // namespace

constinit thread_local ThreadState this_thread;

void all_arenas() {
  mallctl("arena.4096.purge", nullptr, nullptr, nullptr, 0);
}  // 4096 is MALLCTL_ARENAS_ALL.

void look() {
  const KeptErrno kept;
  ThreadState& state = this_thread;
  if (state.allocated_bytes == nullptr) {
    state.next_look_bytes = UINT64_MAX;
    if (!find_total("thread.allocatedp", state.allocated_bytes) ||
        !find_total("thread.deallocatedp", state.freed_bytes))
      return;
  }
  const std::uint64_t due = std::exchange(state.next_look_bytes, *state.freed_bytes + kBytesBetweenLooks);
  const auto held = static_cast<std::int64_t>(*state.allocated_bytes - *state.freed_bytes);
  // One large block can be the whole fall.
  const std::uint64_t overshoot = *state.freed_bytes - std::min(*state.freed_bytes, due);
  state.peak_bytes = std::max(state.peak_bytes, held + static_cast<std::int64_t>(overshoot));

  const PagingCounters* counters = runtime::counters();
  if (counters == nullptr || counters->pages_evicted.get() == 0) return;
  const std::uint64_t fall =
      std::clamp(counters->local_limit_bytes.get() / kLimitDivisor, kLeastFallBytes, kMostFallBytes);
  if (static_cast<std::uint64_t>(state.peak_bytes - held) < fall) return;
  state.peak_bytes = held;
  all_arenas();
}

}  // namespace farheap::purge
