#include "preload/guest/sync.h"

#include <linux/futex.h>

#include <climits>
#include <csignal>

#include "preload/guest/raw.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

constexpr Duration kLongWait = std::chrono::milliseconds{50};
constexpr int kLastStandardSignal = 31;

struct KernelSignalAction {
  void (*handler)(int) = nullptr;
  unsigned long flags = 0;
  void (*restorer)() = nullptr;
  std::uint64_t mask = 0;
};

void change_mask(int how, std::uint64_t signals, std::uint64_t* old = nullptr) {
  raw::call(SYS_rt_sigprocmask, how, &signals, old, sizeof signals);
}

}  // namespace

void futex_wait(const FutexWord& word, std::uint32_t value, Instant deadline) {
  const timespec left = deadline == kNever ? timespec{} : time_until(deadline);
  raw::call(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, deadline == kNever ? nullptr : &left);
}

void futex_wake_all(FutexWord& word) { raw::call(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

void Lock::lock() {
  std::uint32_t expected = kFree;
  // Both acquires pair with the release in unlock().
  if (state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) return;
  while (state_.exchange(kContended, std::memory_order_acquire) != kFree) futex_wait(state_, kContended);
}

void Lock::unlock() {
  if (state_.exchange(kFree, std::memory_order_release) == kContended) {
    raw::call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  }
}

BlockedSignals::BlockedSignals() { change_mask(SIG_BLOCK, ~std::uint64_t{0}, &original_); }

BlockedSignals::~BlockedSignals() { change_mask(SIG_SETMASK, original_); }

bool BlockedSignals::wait_while(const FutexWord& word, std::uint32_t value, Instant deadline) const {
  Instant patient_until = deadline_in(kLongWait);
  bool admitted = false;
  // Acquires whatever the thread that changes the word did before.
  while (word.load(std::memory_order_acquire) == value) {
    const Instant now = monotonic_now();
    if (now >= deadline) break;
    if (now >= patient_until) {
      admit_unhandled();
      admitted = true;
      patient_until = kNever;
    }
    futex_wait(word, value, std::min(patient_until, deadline));
  }
  if (admitted) change_mask(SIG_BLOCK, ~std::uint64_t{0});
  return word.load(std::memory_order_acquire) != value;
}

void BlockedSignals::admit_unhandled() const {
  std::uint64_t unhandled = 0;
  for (int signal = 1; signal <= kLastStandardSignal; ++signal) {
    KernelSignalAction action;
    raw::call(SYS_rt_sigaction, signal, nullptr, &action, sizeof action.mask);
    if (action.handler == SIG_DFL) unhandled |= std::uint64_t{1} << (signal - 1);
  }
  change_mask(SIG_UNBLOCK, unhandled & ~original_);
}

}  // namespace farheap
