// Linked in place of team.cpp: every loop and every order is offered to four threads, whatever the load and
// the cores.
#include "preload/agent/workers/team.h"

namespace farheap {

// NOLINTBEGIN(readability-convert-member-functions-to-static)
std::size_t ThreadAllowance::spare_beside(std::size_t /*helpers*/) const { return 3; }
std::size_t Team::width() const { return 4; }
// NOLINTEND(readability-convert-member-functions-to-static)

// Yielding lets the others in where there are few cores.
void Team::run(std::size_t count, Duration /*work*/, const IndexTask& task) {
  const auto after_yield = [&](std::size_t index) {
    if (count > 1) sched_yield();
    task(index);
  };
  pool_.run(std::min(width(), count), count, IndexTask{after_yield});
}

void Team::review(Instant /*now*/, bool /*is_busy*/) {}

}  // namespace farheap
