// Threads that help their owner through a loop. They start when first wanted, poll for a moment after each
// loop, and then sleep. The owner never waits for one that has not begun. Only the owner calls it.
#pragma once

#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "core/base/shared_loop.h"
#include "core/base/workers.h"
#include "core/stats/counters.h"
#include "transport/os/thread.h"

namespace farheap {

class WorkerPool {
 public:
  // What the owner itself did of a loop.
  struct OwnShare {
    std::size_t count = 0;
    Instant ended;
  };

  // Each thread that starts is added to `started`.
  explicit WorkerPool(Counter& started) : started_(started) {}
  ~WorkerPool();

  // On at most `threads`, the owner among them. It has fewer if the system gives no more.
  OwnShare run(std::size_t threads, std::size_t count, const IndexTask& task);
  // Threads begin on their owner's cores. This is for when those change.
  void set_cores(const cpu_set_t& cores);

 private:
  struct Worker {
    std::atomic<bool> is_asleep{false};  // Changed under the lock.
    std::condition_variable woken;
    Thread thread;
  };

  void enlist(std::size_t workers);
  std::size_t work();
  void serve(Worker& worker, std::size_t rank);
  void await_workers();

  Counter& started_;
  std::deque<Worker> workers_;
  bool was_refused_ = false;

  SharedLoop loop_;
  const IndexTask* task_ = nullptr;
  std::atomic<std::size_t> wanted_{0};  // Workers.

  std::mutex mutex_;
  std::condition_variable finished_;
  std::atomic<bool> owner_sleeps_{false};
  bool is_ending_ = false;
};

}  // namespace farheap
