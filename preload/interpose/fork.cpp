// Every way to make a child with a copy of our memory.
#include "preload/interpose/fork.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/heap/fork_locks.h"
#include "preload/heap/kept_blocks.h"
#include "preload/interpose/mappings.h"

// glibc's list of open streams.
extern "C" {
extern FILE* _IO_list_all;
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}

namespace farheap {
namespace {

// More than libc and we use of a stack between the fork and the child's attaching.
constexpr std::size_t kStackBelowBytes = 32 * kKiB;
constexpr std::size_t kStackAboveBytes = 8 * kKiB;
constexpr int kMaxAttempts = 64;

using Handler = void (*)();

// What the handlers of one `fork` pass to each other. It has no destructor, being thread-local.
struct ForkInProgress {
  runtime::Fork& fork() { return *std::launder(reinterpret_cast<runtime::Fork*>(storage.data())); }

  alignas(runtime::Fork) std::array<std::byte, sizeof(runtime::Fork)> storage{};
  runtime::Fork::Receipt receipt;
  int errno_before = 0;
  bool is_under_way = false;
  bool can_report_failure = false;
  bool refused = false;
  bool holds_heap = false;
};
constinit thread_local ForkInProgress in_progress;

void bring_in(const void* start, std::size_t bytes) {
  if (runtime::is_attached()) raw::touch(pages_of(start, bytes));
}

void bring_in_stack(const void* top) {
  bring_in(static_cast<const std::byte*>(top) - kStackBelowBytes, kStackBelowBytes + kStackAboveBytes);
}

// Until the child has attached, a far page reads as zeros there. So what it touches first must be present.
void bring_in_thread() {
  bring_in_stack(__builtin_frame_address(0));
  bring_in(__builtin_thread_pointer(), kPageBytes);
  bring_in(&errno, sizeof errno);
  bring_in(&in_progress, sizeof in_progress);
}

void finish_in_child(runtime::Fork& fork, bool parent_reports) {
  mappings::resume_in_child();
  fork.finish_in_child(parent_reports);
}

void before_fork() {
  // jemalloc's locks come after this one, as those of glibc's malloc do.
  _IO_list_lock();
  in_progress.errno_before = errno;
  in_progress.holds_heap = fork_locks::take();
  in_progress.receipt = {};
  in_progress.refused = false;
  if ((in_progress.is_under_way = runtime::is_managing())) {
    in_progress.refused = !(new (in_progress.storage.data()) runtime::Fork)->is_prepared();
    // libc resets the lock of every stream in the child, before any handler.
    for (const FILE* stream = _IO_list_all; stream != nullptr; stream = stream->_chain) {
      bring_in(stream, sizeof *stream);
      if (stream->_lock != nullptr) bring_in(stream->_lock, 2 * sizeof(void*));
    }
    bring_in_thread();
  }
  errno = 0;
}

void after_fork_in_parent() {
  _IO_list_unlock();
  const bool succeeded = errno == 0;
  if (in_progress.is_under_way) {
    in_progress.receipt = in_progress.fork().finish_in_parent(succeeded);
    std::destroy_at(&in_progress.fork());
  }
  if (in_progress.holds_heap) fork_locks::release_in_parent();
  if (succeeded) errno = in_progress.errno_before;
}

void after_fork_in_child() {
  _IO_list_resetlock();
  if (in_progress.is_under_way) {
    finish_in_child(in_progress.fork(), in_progress.can_report_failure);
    std::destroy_at(&in_progress.fork());
  }
  if (in_progress.holds_heap) fork_locks::release_in_child();
  errno = in_progress.errno_before;
}

int register_with_libc(Handler before, Handler in_parent, Handler in_child, void* library) {
  const RaisedFlag kept{blocks_stay_local};  // The child reads the list before it runs our handler.
  return FARHEAP_NEXT_AS(int(Handler, Handler, Handler, void*), "__register_atfork")(before, in_parent,
                                                                                     in_child, library);
}

long as_kernel_result(long result) { return result < 0 ? -errno : result; }

// `attempt` returns as the kernel does.
template <typename Attempt>
long until_child_runs(Attempt attempt) {
  for (int attempts = 0; attempts < kMaxAttempts; ++attempts) {
    if (const long result = attempt(); result != -ERESTART) return result;
  }
  log_line("fork fails with EAGAIN: another thread keeps discarding far pages by inline system calls");
  return -EAGAIN;
}

pid_t fork_with_handlers() {
  register_fork_handlers();
  const RaisedFlag reporting{in_progress.can_report_failure};
  return static_cast<pid_t>(raw::with_errno(until_child_runs([]() -> long {
    const pid_t child = FARHEAP_NEXT(fork)();
    if (child <= 0) return as_kernel_result(child);
    // A handler cannot stop a fork, so such a child has ended itself unseen.
    while (in_progress.refused && raw::call(SYS_wait4, child, nullptr, 0, nullptr) == -EINTR) continue;
    return in_progress.refused ? -EAGAIN : in_progress.receipt.result_for(child);
  })));
}

// What a child that no handler runs for starts with.
struct ChildStart {
  void attach() {
    network.follow();
    finish_in_child(*fork, true);
  }

  runtime::NetworkChange network;
  std::optional<runtime::Fork> fork;
};

// `make_child` returns as the kernel does.
template <typename MakeChild>
long fork_without_handlers(const CloneRequest& request, MakeChild make_child) {
  return until_child_runs([&]() -> long {
    ChildStart start{runtime::NetworkChange{(request.flags & CLONE_NEWNET) != 0}};
    if (!start.fork.emplace().is_prepared()) return -EAGAIN;
    if (request.stack != nullptr) bring_in_stack(request.stack);
    bring_in_thread();
    const long child = make_child(start);
    if (child == 0) start.attach();
    if (child == 0) return 0;
    const runtime::Fork::Receipt receipt = start.fork->finish_in_parent(child > 0);
    start.fork.reset();
    if (child < 0) return child;
    const long result = receipt.result_for(static_cast<int>(child));
    if (result < 0 && (request.flags & CLONE_PIDFD) != 0) raw::call(SYS_close, *request.pidfd);
    return result;
  });
}

// What the child of libc's `clone` starts with, on its new stack.
struct CloneStart {
  ChildStart* child;
  int (*body)(void*);
  void* argument;

  static int enter(void* self) {
    const CloneStart start = *static_cast<CloneStart*>(self);
    start.child->attach();
    std::destroy_at(start.child);
    const int status = start.body(start.argument);
    runtime::leave(true);
    return status;
  }
};

}  // namespace

void register_fork_handlers() {
  static constinit std::atomic<bool> registered{false};
  if (registered.exchange(true, std::memory_order_relaxed)) return;
  register_with_libc(before_fork, after_fork_in_parent, after_fork_in_child, nullptr);
}

bool would_stop_other_threads(std::uint64_t flags) {
  return (flags & CLONE_VFORK) != 0 && __libc_single_threaded == 0;
}

long fork_by_system_call(long number, const std::array<long, 6>& arguments, const CloneRequest& request) {
  return fork_without_handlers(request, [&](ChildStart&) { return raw::enter(number, arguments); });
}

FARHEAP_EXPORT(int, __register_atfork, Handler before, Handler in_parent, Handler in_child, void* library) {
  register_fork_handlers();
  return register_with_libc(before, in_parent, in_child, library);
}

FARHEAP_EXPORT(pid_t, fork) { return fork_with_handlers(); }

FARHEAP_EXPORT(long, _Fork) {
  if (!runtime::is_managing()) return FARHEAP_NEXT(_Fork)();
  return raw::with_errno(
      fork_without_handlers({}, [](ChildStart&) { return as_kernel_result(FARHEAP_NEXT(_Fork)()); }));
}

FARHEAP_EXPORT(long, clone, int (*body)(void*), void* stack, int flags, void* argument, pid_t* parent_id,
               void* tls, pid_t* child_id) {
  const auto real_clone = FARHEAP_NEXT(clone);
  // The kernel cannot fault on this word for a task that is ending.
  if ((flags & CLONE_CHILD_CLEARTID) != 0) runtime::keep_local(pages_of(child_id, sizeof *child_id));
  if ((flags & CLONE_VM) != 0 || !runtime::is_managing() || body == nullptr) {
    return real_clone(body, stack, flags, argument, parent_id, tls, child_id);
  }
  if (would_stop_other_threads(flags)) flags &= ~CLONE_VFORK;
  const CloneRequest request{.flags = static_cast<std::uint32_t>(flags), .stack = stack, .pidfd = parent_id};
  return raw::with_errno(fork_without_handlers(request, [&](ChildStart& child) {
    CloneStart start{&child, body, argument};
    return as_kernel_result(real_clone(CloneStart::enter, stack, flags, &start, parent_id, tls, child_id));
  }));
}

// libc's own would end the parent without its report, and leave its helper an orphan.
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
