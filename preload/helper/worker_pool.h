// Threads of the helper that take parts of an order. They are started before it is confined, since a filter
// that let it start threads would let the program do so too. They poll for a moment after each loop, and then
// sleep. The helper never waits for one that has not begun its part.
#pragma once

#include "core/base/shared_loop.h"
#include "preload/base/sync.h"

namespace farheap::helper {

struct State;

class WorkerPool {
 public:
  // Returns once each is confined. It has fewer if the system gives no more.
  void start(State& state, std::size_t workers);
  // The helper's own thread included.
  std::size_t width() const { return started_ + 1; }

  template <typename Callable>
  void run(std::size_t count, const Callable& task) {
    if (count == 1) return task(0);
    // Not as a std::function, which would bring in the C++ library.
    task_ = &task;
    call_ = [](const void* callable, std::size_t index) { (*static_cast<const Callable*>(callable))(index); };
    share(count);
  }

 private:
  void share(std::size_t count);
  std::size_t work();
  [[noreturn]] void serve();

  SharedLoop loop_;
  const void* task_ = nullptr;
  void (*call_)(const void*, std::size_t) = nullptr;
  FutexWord confined_{0};
  FutexWord opened_{0};  // These two count loops.
  FutexWord finished_by_worker_{0};
  std::atomic<std::size_t> sleepers_{0};
  std::size_t started_ = 0;
};

}  // namespace farheap::helper
