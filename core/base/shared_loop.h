// A loop whose indices go to whichever thread claims them first. One thread opens it, and any may work on it.
// How they wait for each other is theirs to say.
#pragma once

#include <atomic>
#include <cstddef>

namespace farheap {

class SharedLoop {
 public:
  // The last loop must be finished. What this thread has written so far is published to the tasks.
  void open(std::size_t count) {
    count_ = count;
    unfinished_.store(count, std::memory_order_relaxed);
    unclaimed_.store(count, std::memory_order_release);
  }

  // Returns when no index is left to claim, with the number that this thread took.
  template <typename Task>
  std::size_t work(const Task& task) {
    std::size_t taken = 0;
    for (std::size_t left = unclaimed_.load(std::memory_order_relaxed); left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
      task(count_ - left);
      ++taken;
      unfinished_.fetch_sub(1);
      left = unclaimed_.load(std::memory_order_relaxed);
    }
    return taken;
  }

  // Sequentially consistent, so an owner that says it will sleep and a worker that finishes cannot both miss
  // the other.
  bool is_finished() const { return unfinished_.load() == 0; }

 private:
  std::size_t count_ = 0;
  std::atomic<std::size_t> unclaimed_{0};
  std::atomic<std::size_t> unfinished_{0};
};

}  // namespace farheap
