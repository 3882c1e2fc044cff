// What the helper does for the agent: takes pages out, and marks mappings.
#include <sys/mman.h>

#include <algorithm>
#include <optional>

#include "preload/helper/gates.h"
#include "preload/helper/part.h"

namespace farheap::helper {
namespace {

// Workers only move. There is one copier, whose drops the agent must be able to tell from the program's.
void take(State& state) {
  const Order& order = state.block().order;
  const std::size_t count = order.moves ? std::clamp<std::size_t>(order.parts, 1, state.workers.width()) : 1;
  std::array<std::optional<Part>, Order::kMaxParts> parts;
  state.workers.run(count,
                    [&](std::size_t index) { parts[index].emplace(state, index, count).take(nullptr); });

  Copier copier{state};
  bool has_copied = false;
  std::array<std::size_t, Order::kMaxParts + 1> first_frames{};
  for (std::size_t index = 0; index < count; ++index) {
    has_copied |= parts[index]->needs_copier();
    if (parts[index]->needs_copier()) parts[index]->take(&copier);
    first_frames[index + 1] = first_frames[index] + parts[index]->changed_pages();
  }

  const auto hand_over = [&](std::size_t index) { parts[index]->hand_over(first_frames[index]); };
  if (!has_copied) return state.workers.run(count, hand_over);
  // A later part's frames may still hold what an earlier one has copied.
  for (std::size_t index = 0; index < count; ++index) hand_over(index);
}

// Answers for each run, in the place of a page.
void mark(State& state) {
  SharedBlock& block = state.block();
  const Order& order = block.order;
  const AdvisingGate advising{block};
  for (std::size_t index = 0; index < order.take.run_count; ++index) {
    const TakingGate gate{block};
    const bool is_current = advising.is_open() && gate.is_open() && is_up_to_date(state);
    block.report.outcomes[index] = is_current ? Taken::kUnchanged : Taken::kSkipped;
    if (!is_current) continue;
    if (!order.has_fork_advice[index])
      raw::advise(order.take.runs[index], order.kind == Order::Kind::kMark ? MADV_DONTFORK : MADV_DOFORK);
    if (order.kind == Order::Kind::kMark) raw::advise(order.take.runs[index], MADV_NOHUGEPAGE);
  }
}

}  // namespace

void carry_out(State& state) { state.block().order.kind == Order::Kind::kTake ? take(state) : mark(state); }

}  // namespace farheap::helper
