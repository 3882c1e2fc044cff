// Waiting and locking that need nothing from libc, and so work before constructors, in signal handlers
// and in fork children. Any thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/units.h"

namespace farheap {

using FutexWord = std::atomic<std::uint32_t>;

// Returns when woken, at the deadline, or at once if the word is not `value`.
void futex_wait(const FutexWord& word, std::uint32_t value, Instant deadline = kNever);
void futex_wake_all(FutexWord& word);

class Lock {
 public:
  void lock();
  void unlock();
  // For a fork child, in which the holder may not exist. True if there was one.
  bool break_open() { return state_.exchange(kFree, std::memory_order_relaxed) != kFree; }

 private:
  enum : std::uint32_t { kFree, kHeld, kContended };
  FutexWord state_{kFree};
};

// Keeps the program's signal handlers from running in the middle of our work.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  ~BlockedSignals();

  // Waits while `word` is `value`. If that takes long, signals that have no handler are let through, so
  // that Ctrl-C and `kill` still work. False if the deadline came first.
  bool wait_while(const FutexWord& word, std::uint32_t value, Instant deadline = kNever) const;

 private:
  void admit_unhandled() const;

  std::uint64_t original_ = 0;
};

}  // namespace farheap
