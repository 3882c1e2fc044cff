// Every way to make a child with a copy of our memory.
#include "preload/libc/fork.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

#include "preload/guest/next.h"
#include "preload/guest/own_heap.h"
#include "preload/heap/fork_locks.h"
#include "preload/runtime/mappings.h"
#include "preload/runtime/runtime.h"

// glibc's list of open streams.
extern "C" {
extern FILE* _IO_list_all;
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}

namespace farheap {
namespace {

// More than libc and we use of a stack between the fork and the child's first served fault.
constexpr std::size_t kStackBelowBytes = 32 * kKiB;
constexpr std::size_t kStackAboveBytes = 8 * kKiB;

using Handler = void (*)();

// What the handlers of one `fork` pass to each other. It has no destructor, being thread-local.
struct ForkInProgress {
  runtime::Fork& fork() { return *std::launder(reinterpret_cast<runtime::Fork*>(storage.data())); }

  alignas(runtime::Fork) std::array<std::byte, sizeof(runtime::Fork)> storage{};
  int errno_before = 0;
  bool can_report_failure = false;
  bool refused = false;
  bool holds_heap = false;
};
constinit thread_local ForkInProgress in_progress;

void bring_in(const void* start, std::size_t bytes) {
  const PageRange pages = pages_of(start, bytes);
  if (!runtime::is_paging() || !runtime::may_manage(pages)) return;
  // One at a time, since some may be guard pages.
  for (Page page = pages.begin; page < pages.end; ++page)
    raw::advise(PageRange::single(page), MADV_POPULATE_READ);
}

void bring_in_stack(const void* top) {
  bring_in(static_cast<const std::byte*>(top) - kStackBelowBytes, kStackBelowBytes + kStackAboveBytes);
}

// Until the child has a pager, a far page reads as zeros there. So what it touches first must be present.
bool prepare(runtime::Fork& fork) {
  bring_in_stack(__builtin_frame_address(0));
  bring_in(__builtin_thread_pointer(), kPageBytes);
  bring_in(&errno, sizeof errno);
  bring_in(&in_progress, sizeof in_progress);
  bring_in(&acting_for_farheap, sizeof acting_for_farheap);
  return fork.prepare();
}

void finish_in_child(runtime::Fork& fork) {
  mappings::resume_in_child();
  fork.finish_in_child();
}

void before_fork() {
  runtime::connect_before_fork();
  // libc takes this lock after us, and its holder may be waiting for a page.
  _IO_list_lock();
  in_progress.errno_before = errno;
  in_progress.holds_heap = fork_locks::take();
  runtime::Fork& fork = *new (in_progress.storage.data()) runtime::Fork;
  // libc resets the lock of every stream in the child, before any handler.
  for (const FILE* stream = _IO_list_all; stream != nullptr; stream = stream->_chain) {
    bring_in(stream, sizeof *stream);
    if (stream->_lock != nullptr) bring_in(stream->_lock, 2 * sizeof(void*));
  }
  in_progress.refused = !prepare(fork);
  errno = 0;
}

void after_fork_in_parent() {
  _IO_list_unlock();
  const bool succeeded = errno == 0;
  in_progress.fork().finish_in_parent(succeeded);
  std::destroy_at(&in_progress.fork());
  if (in_progress.holds_heap) fork_locks::release_in_parent();
  if (succeeded) errno = in_progress.errno_before;
}

void after_fork_in_child() {
  if (in_progress.refused && in_progress.can_report_failure) raw::call(SYS_exit_group, 0);
  _IO_list_resetlock();
  finish_in_child(in_progress.fork());
  std::destroy_at(&in_progress.fork());
  if (in_progress.holds_heap) fork_locks::release_in_child();
  errno = in_progress.errno_before;
}

int register_with_libc(Handler before, Handler in_parent, Handler in_child, void* library) {
  const RaisedFlag fenced{malloc_is_fenced};  // The child reads the list before it runs our handler.
  return FARHEAP_NEXT_AS(int(Handler, Handler, Handler, void*), "__register_atfork")(before, in_parent,
                                                                                     in_child, library);
}

pid_t fork_with_handlers() {
  register_fork_handlers();
  const RaisedFlag reporting{in_progress.can_report_failure};
  const pid_t child = FARHEAP_NEXT(fork)();
  if (child <= 0 || !in_progress.refused) return child;
  // A handler cannot stop a fork, so the child has ended itself unseen.
  while (raw::call(SYS_wait4, child, nullptr, 0, nullptr) == -EINTR) continue;
  return static_cast<pid_t>(raw::with_errno(-EAGAIN));
}

// `make_child` returns as the kernel does.
template <typename MakeChild>
long fork_without_handlers(std::uint64_t flags, const void* child_stack, MakeChild make_child) {
  runtime::connect_before_fork();
  runtime::Fork fork;
  if (child_stack != nullptr) bring_in_stack(child_stack);
  if (!prepare(fork)) return -EAGAIN;
  const long child = make_child(fork);
  if (child == 0) {
    finish_in_child(fork);
  } else {
    fork.finish_in_parent(child > 0, (flags & CLONE_NEWNET) != 0 ? static_cast<pid_t>(child) : 0);
  }
  return child;
}

long as_kernel_result(long result) { return result < 0 ? -errno : result; }

// What the child of libc's `clone` starts with, on its new stack.
struct CloneStart {
  runtime::Fork* fork;
  int (*body)(void*);
  void* argument;

  static int enter(void* self) {
    const CloneStart start = *static_cast<CloneStart*>(self);
    finish_in_child(*start.fork);
    std::destroy_at(start.fork);
    const int status = start.body(start.argument);
    runtime::leave(true);
    return static_cast<int>(raw::call(SYS_exit_group, status));  // Returning would leave our threads running.
  }
};

}  // namespace

void register_fork_handlers() {
  static constinit std::atomic<bool> registered{false};
  if (registered.exchange(true, std::memory_order_relaxed)) return;
  register_with_libc(before_fork, after_fork_in_parent, after_fork_in_child, nullptr);
}

long fork_by_system_call(long number, const std::array<long, 6>& arguments, std::uint64_t flags) {
  return fork_without_handlers(flags, nullptr, [&](runtime::Fork&) { return raw::enter(number, arguments); });
}

FARHEAP_EXPORT(int, __register_atfork, Handler before, Handler in_parent, Handler in_child, void* library) {
  register_fork_handlers();
  return register_with_libc(before, in_parent, in_child, library);
}

FARHEAP_EXPORT(pid_t, fork) { return fork_with_handlers(); }

FARHEAP_EXPORT(long, _Fork) {
  return raw::with_errno(fork_without_handlers(
      0, nullptr, [](runtime::Fork&) { return as_kernel_result(FARHEAP_NEXT(_Fork)()); }));
}

FARHEAP_EXPORT(long, clone, int (*body)(void*), void* stack, int flags, void* argument, pid_t* parent_id,
               void* tls, pid_t* child_id) {
  const auto real_clone = FARHEAP_NEXT(clone);
  if ((flags & CLONE_VM) != 0 || acting_for_farheap || body == nullptr) {
    return real_clone(body, stack, flags, argument, parent_id, tls, child_id);
  }
  // The parent has to be running to give the child its descriptors.
  const int real_flags = runtime::is_paging() ? flags & ~CLONE_VFORK : flags;
  return raw::with_errno(fork_without_handlers(flags, stack, [&](runtime::Fork& fork) {
    CloneStart start{&fork, body, argument};
    return as_kernel_result(
        real_clone(CloneStart::enter, stack, real_flags, &start, parent_id, tls, child_id));
  }));
}

// libc's own would end the parent without a word to the nodes.
FARHEAP_EXPORT(int, daemon, int keep_directory, int keep_streams) {
  const pid_t child = fork_with_handlers();
  if (child > 0) ::_exit(0);
  if (child < 0 || ::setsid() < 0) return -1;
  if (keep_directory == 0) raw::call(SYS_chdir, "/");
  if (keep_streams != 0) return 0;
  const int null = ::open("/dev/null", O_RDWR);
  if (null < 0) return -1;
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null, stream);
  if (null > STDERR_FILENO) ::close(null);
  return 0;
}

}  // namespace farheap
