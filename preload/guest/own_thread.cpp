#include "preload/guest/own_thread.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <atomic>

#include "preload/guest/next.h"
#include "preload/guest/own_heap.h"
#include "preload/guest/own_space.h"
#include "preload/guest/raw.h"
#include "preload/guest/sync.h"

namespace farheap {
namespace {

constexpr std::size_t kStackBytes = 256 * kKiB;
// In the `cancelhandling` word of a control block. Debuggers rely on it too.
constexpr int kExitingBit = 0x10;

// What glibc publishes about itself for debuggers.
struct Field {
  std::uint32_t bits;
  std::uint32_t count;
  std::uint32_t offset;
};

int* field_of(pthread_t thread, const Field* field) { return reinterpret_cast<int*>(thread + field->offset); }

}  // namespace

bool OwnThread::prepare() {
  if (control_block_ != nullptr) return true;
  const BlockedSignals blocked;
  const ActingForFarheap acting;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // The program's static TLS comes out of the stack.
  const auto least_stack = FARHEAP_NEXT_AS(std::size_t(const pthread_attr_t*), "__pthread_get_minstack");
  const std::size_t bytes = round_up(kStackBytes + least_stack(&attributes), kPageBytes);
  std::byte* guard = own_space::map(kPageBytes + bytes, PROT_NONE, MAP_STACK);
  if (guard == nullptr || raw::call(SYS_mprotect, guard + kPageBytes, bytes, PROT_READ | PROT_WRITE) != 0)
    return false;
  pthread_attr_setstack(&attributes, guard + kPageBytes, bytes);

  pthread_t thread{};
  const int error = FARHEAP_NEXT(pthread_create)(&thread, &attributes, record_control_block, this);
  pthread_attr_destroy(&attributes);
  if (error != 0) return false;
  libc_id_ = field_of(thread, FARHEAP_NEXT_AS(Field, "_thread_db_pthread_tid"));
  join();
  std::atomic_ref{*FARHEAP_NEXT_AS(unsigned, "__nptl_nthreads")}.fetch_sub(1, std::memory_order_relaxed);
  return true;
}

void* OwnThread::record_control_block(void* self) {
  auto& thread = *static_cast<OwnThread*>(self);
  malloc_is_fenced = acting_for_farheap = true;
  const Field* cancellation = FARHEAP_NEXT_AS(Field, "_thread_db_pthread_cancelhandling");
  std::atomic_ref{*field_of(pthread_self(), cancellation)}.fetch_or(kExitingBit, std::memory_order_relaxed);
  thread.control_block_ = __builtin_thread_pointer();
  thread.stack_top_ = reinterpret_cast<std::byte*>(
      round_down(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)), kPageBytes));
  raw::call(SYS_exit, 0);  // Without libc's clean-up, which would take the TLS apart.
  return nullptr;
}

bool OwnThread::start(const char* name, Body body, void* argument) {
  name_ = name;
  body_ = body;
  argument_ = argument;
  constexpr int kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                         CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  id_ = FARHEAP_NEXT(clone)(enter, stack_top_, kFlags, this, libc_id_, control_block_, libc_id_);
  return id_ > 0;
}

void OwnThread::join() const {
  // The kernel clears the id, with a shared futex wake, when the thread is gone.
  while (const pid_t id = std::atomic_ref{*libc_id_}.load(std::memory_order_acquire)) {
    raw::call(SYS_futex, libc_id_, FUTEX_WAIT, id, nullptr);
  }
}

int OwnThread::enter(void* self) {
  const auto& thread = *static_cast<OwnThread*>(self);
  raw::call(SYS_prctl, PR_SET_NAME, thread.name_);
  thread.body_(thread.argument_);
  return 0;
}

clockid_t OwnThread::cpu_clock() const {
  constexpr unsigned kThreadSchedulerClock = 6;
  return static_cast<clockid_t>(~static_cast<unsigned>(id_) << 3 | kThreadSchedulerClock);
}

}  // namespace farheap
