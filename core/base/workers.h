// Work on many pages that do not depend on each other, shared among threads. The caller waits until all of it
// is done, so it stays the only thread that its own state ever sees.
#pragma once

#include <cstddef>
#include <functional>

#include "core/base/units.h"

namespace farheap {

using IndexTask = std::function<void(std::size_t)>;

class Workers {
 public:
  // The calling thread's, or null. Like OpenMP's team they belong to the thread, so no layer has to pass
  // them on.
  static inline constinit thread_local Workers* current = nullptr;

  virtual ~Workers() = default;

  // How many threads may take part now, the caller included.
  virtual std::size_t width() const = 0;
  virtual void run(std::size_t count, Duration work, const IndexTask& task) = 0;
};

// Whoever makes work for `parallel_for` should make this many times as much at a time.
inline std::size_t parallel_width() { return Workers::current != nullptr ? Workers::current->width() : 1; }

// Calls `task(index)` for each index below `count`, in any order and on any threads. `work` is roughly how
// long one thread would take over them all.
template <typename Callable>
void parallel_for(std::size_t count, Duration work, const Callable& task) {
  // By reference, so that nothing is allocated.
  if (Workers::current != nullptr && count > 0) return Workers::current->run(count, work, std::cref(task));
  for (std::size_t index = 0; index < count; ++index) task(index);
}

}  // namespace farheap
