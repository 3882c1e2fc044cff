// A process may write anything to the block that it shares with the agent.
#include <algorithm>
#include <cstring>
#include <memory>

#include "preload/agent/processes/calls.h"
#include "tools/bench/replay/instant_pager.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace farheap;
  static const auto block = std::make_unique<SharedBlock>();
  constexpr Page kLimitPages = 2048;
  const auto rig = std::make_unique<InstantPager>(kLimitPages);
  rig->pager.unmap({2 * kLimitPages, kPageLimit});
  rig->scan(64);
  const auto scribble = [&](void* to, std::size_t most) {
    const std::size_t bytes = std::min(size, most);
    std::memcpy(to, data, bytes);
    data += bytes;
    size -= bytes;
  };
  while (size != 0) {
    scribble(&block->call, sizeof(Call));
    scribble(block->list.data(), 4 * sizeof(Page));
    if (const std::optional<Call> call = copy_call(*block)) {
      CHECK(call->pages.begin <= call->pages.end && call->pages.end <= kPageLimit);
      take_hint(*call, *block, rig->pager);
    }
    scribble(block->report.outcomes.data(), 8);
    if (TakeReport report; copy_report(*block, 8, report))
      std::copy_n(report.outcomes.begin(), 8, rig->report.outcomes.begin());
    for (int turns = 0; turns < 4; ++turns) rig->turn();
  }
  return 0;
}
