#include "preload/base/sync.h"

#include <linux/futex.h>

#include <climits>
#include <csignal>

#include "preload/base/raw.h"

namespace farheap {
namespace {

void change_mask(int how, std::uint64_t signals, std::uint64_t* old = nullptr) {
  raw::call(SYS_rt_sigprocmask, how, &signals, old, sizeof signals);
}

}  // namespace

void futex_wait(const FutexWord& word, std::uint32_t value, Duration patience) {
  const std::chrono::seconds seconds = std::chrono::duration_cast<std::chrono::seconds>(patience);
  const timespec left{.tv_sec = seconds.count(), .tv_nsec = (patience - seconds).count()};
  raw::call(SYS_futex, &word, FUTEX_WAIT, value, &left);
}

void futex_wake_all(FutexWord& word) { raw::call(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

void Lock::lock() {
  std::uint32_t expected = kFree;
  // Both acquires pair with the release in unlock().
  if (state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) return;
  while (state_.exchange(kContended, std::memory_order_acquire) != kFree)
    raw::call(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kContended, nullptr);
}

void Lock::unlock() {
  if (state_.exchange(kFree, std::memory_order_release) == kContended) {
    raw::call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  }
}

BlockedSignals::BlockedSignals() { change_mask(SIG_BLOCK, ~std::uint64_t{0}, &original_); }

BlockedSignals::~BlockedSignals() { change_mask(SIG_SETMASK, original_); }

}  // namespace farheap
