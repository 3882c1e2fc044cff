// `syscall`, through which programs reach the same calls as through the other wrappers.
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <span>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/interpose/fork.h"
#include "preload/interpose/mappings.h"
#include "preload/interpose/pinning.h"
#include "preload/interpose/privileges.h"

namespace farheap {
namespace {

using Arguments = std::array<long, 6>;

// The start of clone3's argument.
struct CloneArguments {
  std::uint64_t flags, pidfd, child_id, parent_id, exit_signal, stack;
};

std::optional<long> call_on_memory(long number, const Arguments& arguments) {
  const auto [a, b, c, d, e, f] = arguments;
  switch (number) {
    case SYS_mmap: return mappings::map(a, b, c, d, e, f);
    case SYS_munmap: return mappings::unmap(a, b);
    case SYS_mremap: return mappings::remap(a, b, c, d, e);
    case SYS_mprotect: return mappings::protect(a, b, c, -1);
    case SYS_pkey_mprotect: return mappings::protect(a, b, c, d);
    case SYS_madvise: return mappings::advise(a, b, c);
    case SYS_process_madvise: return mappings::advise_process(a, reinterpret_cast<void*>(b), c, d, e);
    case SYS_mlock: return mappings::lock(a, b, 0);
    case SYS_mlock2: return mappings::lock(a, b, c);
    case SYS_munlock: return mappings::unlock(a, b);
    case SYS_mlockall: return mappings::lock_all(a);
    case SYS_munlockall: return mappings::unlock_all();
    case SYS_shmat: return mappings::attach_shared(a, b, c);
    case SYS_brk: {
      const long before = raw::call(SYS_brk, 0);
      const long after = raw::call(SYS_brk, a);
      mappings::follow_break(before, after);
      return after;
    }
    default: return std::nullopt;
  }
}

std::optional<long> call_to_fork(long number, const Arguments& arguments) {
  CloneArguments clone{.flags = SIGCHLD};
  if (number == SYS_clone) {
    clone = {.flags = static_cast<std::uint64_t>(arguments[0]),
             .pidfd = static_cast<std::uint64_t>(arguments[2]),
             .child_id = static_cast<std::uint64_t>(arguments[processor::kCloneChildIdArgument]),
             .stack = static_cast<std::uint64_t>(arguments[1])};
  } else if (number == SYS_clone3 && arguments[0] != 0 && arguments[1] >= static_cast<long>(sizeof clone)) {
    clone = *reinterpret_cast<const CloneArguments*>(arguments[0]);
  } else if (number != raw::kFork) {
    return std::nullopt;
  }
  if ((clone.flags & CLONE_CHILD_CLEARTID) != 0)
    runtime::keep_local(PageRange::covering(clone.child_id, sizeof(int)));
  if ((clone.flags & CLONE_VM) != 0) return std::nullopt;
  // A child with a new stack does not return here, and so could not attach.
  if (clone.stack != 0 || would_stop_other_threads(clone.flags))
    return runtime::is_attached() ? std::optional{-EAGAIN} : std::nullopt;
  return fork_by_system_call(number, arguments,
                             {.flags = clone.flags, .pidfd = reinterpret_cast<const int*>(clone.pidfd)});
}

long register_with_ring(const Arguments& arguments) {
  const auto* first = reinterpret_cast<const iovec*>(arguments[2]);
  const bool has_buffers = static_cast<unsigned>(arguments[1]) == IORING_REGISTER_BUFFERS && first != nullptr;
  const KeptForPinning kept{{first, has_buffers ? static_cast<unsigned>(arguments[3]) : 0}};
  return raw::enter(SYS_io_uring_register, arguments);
}

std::optional<long> call_on_process(long number, const Arguments& arguments) {
  const auto call = [&] { return raw::enter(number, arguments); };
  const auto user = [&](std::size_t index) { return static_cast<uid_t>(arguments[index]); };
  switch (number) {
    case SYS_setresuid: privileges::before_changing_user({user(2)}); [[fallthrough]];
    case SYS_setreuid: privileges::before_changing_user({user(1)}); [[fallthrough]];
    case SYS_setuid: privileges::before_changing_user({user(0)}); return call();
    case SYS_prctl:
      privileges::before_prctl(static_cast<int>(arguments[0]), static_cast<int>(arguments[1]), arguments[2]);
      return call();
    case SYS_seccomp:
      // Strict mode with a flag is how libseccomp finds out that the call exists.
      if (user(0) != SECCOMP_SET_MODE_STRICT || user(1) == 0)
        privileges::before_seccomp(user(0), arguments[2]);
      return call();
    case SYS_chroot:
    case SYS_pivot_root: runtime::acquire(); return call();
    case SYS_unshare: return privileges::change_namespaces(arguments[0], call);
    case SYS_setns: return privileges::change_namespaces(arguments[1], call);
    case SYS_io_uring_register: return register_with_ring(arguments);
    case SYS_set_tid_address:
      runtime::keep_local(PageRange::covering(arguments[0], sizeof(int)));
      return call();
    case SYS_exit_group: runtime::leave(true); return call();
    default: return std::nullopt;
  }
}

[[gnu::noinline]] std::optional<long> call_ourselves(long number, long a, long b, long c, long d, long e,
                                                     long f) {
  if (!runtime::is_managing() && number != SYS_mmap) return std::nullopt;
  for (const auto attempt : {call_on_memory, call_to_fork, call_on_process}) {
    if (const std::optional<long> result = attempt(number, {a, b, c, d, e, f})) return result;
  }
  return std::nullopt;
}

}  // namespace

FARHEAP_EXPORT(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  if (number != SYS_futex) {
    if (const std::optional<long> result = call_ourselves(number, a, b, c, d, e, f))
      return raw::with_errno(*result);
  }
  return FARHEAP_NEXT(syscall)(number, a, b, c, d, e, f);
}

}  // namespace farheap
