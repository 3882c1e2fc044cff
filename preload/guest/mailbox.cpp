#include "preload/guest/mailbox.h"

#include <sys/signalfd.h>

#include <csignal>

#include "preload/guest/raw.h"

namespace farheap {
namespace {

constexpr int kDoorbellSignal = 32;
constexpr std::uint64_t kSignals = std::uint64_t{1} << (kDoorbellSignal - 1);
constexpr timespec kRetryPause{.tv_sec = 0, .tv_nsec = 1'000'000};

}  // namespace

Result<Descriptor> Doorbell::open() {
  const long opened = raw::call(SYS_signalfd4, -1, &kSignals, sizeof kSignals, SFD_CLOEXEC | SFD_NONBLOCK);
  return own_descriptor(static_cast<int>(raw::with_errno(opened)), "create a signalfd");
}

void Doorbell::clear(int descriptor) {
  std::array<signalfd_siginfo, 4> rings;
  raw::call(SYS_read, descriptor, rings.data(), sizeof rings);
}

void Doorbell::keep_blocked() {
  raw::call(SYS_rt_sigprocmask, SIG_BLOCK, &kSignals, nullptr, sizeof kSignals);
}

void Doorbell::claim() {
  process_ = raw::process_id();
  thread_ = raw::thread_id();
}

void Doorbell::ring() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  // Acquires the ids, which claim() stored before the thread first slept.
  if (!asleep_.load(std::memory_order_relaxed) || !asleep_.exchange(false, std::memory_order_acquire)) return;
  // The user's queue of pending signals may be full for a moment.
  while (raw::call(SYS_tgkill, process_, thread_, kDoorbellSignal) == -EAGAIN) {
    raw::call(SYS_nanosleep, &kRetryPause, nullptr);
  }
}

}  // namespace farheap
