// `syscall`, through which programs reach the same calls as through the other wrappers.
#include <linux/io_uring.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <span>

#include "preload/guest/next.h"
#include "preload/guest/raw.h"
#include "preload/libc/direct_io.h"
#include "preload/libc/fork.h"
#include "preload/libc/privileges.h"
#include "preload/runtime/mappings.h"
#include "preload/runtime/runtime.h"

namespace farheap {
namespace {

using Arguments = std::array<long, 6>;

// The start of clone3's argument.
struct CloneArguments {
  std::uint64_t flags, process_descriptor, child_id, parent_id, exit_signal, stack;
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
             .stack = static_cast<std::uint64_t>(arguments[1])};
  } else if (number == SYS_clone3 && arguments[0] != 0 && arguments[1] >= static_cast<long>(sizeof clone)) {
    clone = *reinterpret_cast<const CloneArguments*>(arguments[0]);
  } else if (number != SYS_fork) {
    return std::nullopt;
  }
  if ((clone.flags & CLONE_VM) != 0) return std::nullopt;
  // Such a child could not start its pager: it does not return here, or its parent does not run.
  if (clone.stack != 0 || (clone.flags & CLONE_VFORK) != 0)
    return runtime::is_paging() ? std::optional{-EAGAIN} : std::nullopt;
  return fork_by_system_call(number, arguments, clone.flags);
}

void before_registering(const Arguments& arguments) {
  const auto* buffers = reinterpret_cast<const iovec*>(arguments[2]);
  if (static_cast<unsigned>(arguments[1]) != IORING_REGISTER_BUFFERS || buffers == nullptr) return;
  for (const iovec& buffer : std::span{buffers, static_cast<unsigned>(arguments[3])}) {
    before_pinning(buffer.iov_base, buffer.iov_len);
  }
}

std::optional<long> call_on_process(long number, const Arguments& arguments) {
  const auto call = [&] { return raw::enter(number, arguments); };
  const auto user = [&](std::size_t index) { return static_cast<uid_t>(arguments[index]); };
  switch (number) {
    case SYS_setresuid: privileges::before_changing_user({user(2)}); [[fallthrough]];
    case SYS_setreuid: privileges::before_changing_user({user(1)}); [[fallthrough]];
    case SYS_setuid: privileges::before_changing_user({user(0)}); [[fallthrough]];
    case SYS_setgid:
    case SYS_setregid:
    case SYS_setresgid:
    case SYS_setgroups: return privileges::after_changing_identity(call());
    case SYS_chroot:
    case SYS_pivot_root: runtime::acquire(); return call();
    case SYS_unshare:
      privileges::before_unsharing(arguments[0]);
      return privileges::after_changing_namespaces(call(), arguments[0]);
    case SYS_setns: return privileges::after_changing_namespaces(call(), arguments[1]);
    case SYS_open: return after_open(call(), arguments[1]);
    case SYS_openat: return after_open(call(), arguments[2]);
    case SYS_fcntl: return after_fcntl(call(), arguments[1], arguments[2]);
    case SYS_openat2:
    case SYS_io_setup:
    case SYS_io_uring_setup: return after_open(call(), O_DIRECT);
    case SYS_io_uring_register: before_registering(arguments); return call();
    case SYS_exit_group: runtime::leave(true); return call();
    default: return std::nullopt;
  }
}

[[gnu::noinline]] std::optional<long> call_ourselves(long number, long a, long b, long c, long d, long e,
                                                     long f) {
  if (!runtime::is_managing()) return std::nullopt;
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
