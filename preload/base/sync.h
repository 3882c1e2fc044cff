// Waiting and locking that need nothing from libc, and so work before constructors, in signal handlers
// and in fork children. Any thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/base/units.h"

namespace farheap {

using FutexWord = std::atomic<std::uint32_t>;

// Returns when woken, after `patience`, or at once if the word is not `value`. It may be in shared memory.
void futex_wait(const FutexWord& word, std::uint32_t value, Duration patience);
void futex_wake_all(FutexWord& word);

class Lock {
 public:
  void lock();
  void unlock();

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

 private:
  std::uint64_t original_ = 0;
};

}  // namespace farheap
