#include "preload/interpose/privileges.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/heap/allocator.h"
#include "preload/heap/heap.h"

namespace farheap::privileges {

void before_changing_user(std::initializer_list<uid_t> users) {
  const auto is_ordinary = [](uid_t user) { return user != 0 && user != static_cast<uid_t>(-1); };
  if (runtime::is_managing() && std::ranges::any_of(users, is_ordinary) && raw::call(SYS_geteuid) == 0)
    runtime::acquire();
}

void before_prctl(long option, long second, long third) {
  // An agent of the same user could no longer open the process's maps.
  if (option == PR_SET_DUMPABLE && second == 0 && runtime::is_managing() && raw::call(SYS_geteuid) != 0)
    runtime::acquire();
  if (option != PR_SET_SECCOMP || second == SECCOMP_MODE_DISABLED) return;
  before_seccomp(second == SECCOMP_MODE_STRICT ? SECCOMP_SET_MODE_STRICT : SECCOMP_SET_MODE_FILTER, third);
}

void before_seccomp(long operation, long filter) {
  const auto* const program = reinterpret_cast<const sock_fprog*>(filter);
  if (allocator::is_ours())
    heap::start_jemalloc();  // That takes system calls which glibc's heap never makes.
  // Libraries find out what the kernel offers by calls that it must refuse.
  if (operation == SECCOMP_SET_MODE_STRICT)
    runtime::enter_sandbox({.allows_wrappers = false, .allows_helper = false});
  if (operation == SECCOMP_SET_MODE_FILTER && program != nullptr && program->filter != nullptr &&
      program->len > 0)
    runtime::enter_sandbox(judge_filter({program->filter, program->len}));
}

FARHEAP_EXPORT(long, setuid, uid_t user) {
  before_changing_user({user});
  return FARHEAP_NEXT(setuid)(user);
}

FARHEAP_EXPORT(long, seteuid, uid_t user) {
  before_changing_user({user});
  return FARHEAP_NEXT(seteuid)(user);
}

FARHEAP_EXPORT(long, setreuid, uid_t real, uid_t effective) {
  before_changing_user({real, effective});
  return FARHEAP_NEXT(setreuid)(real, effective);
}

FARHEAP_EXPORT(long, setresuid, uid_t real, uid_t effective, uid_t saved) {
  before_changing_user({real, effective, saved});
  return FARHEAP_NEXT(setresuid)(real, effective, saved);
}

FARHEAP_EXPORT(long, prctl, int option, long second, long third, long fourth, long fifth) {
  before_prctl(option, static_cast<int>(second), third);
  return FARHEAP_NEXT(prctl)(option, second, third, fourth, fifth);
}

FARHEAP_EXPORT(long, chroot, const char* path) {
  runtime::acquire();
  return FARHEAP_NEXT(chroot)(path);
}

FARHEAP_EXPORT(long, unshare, int flags) {
  return change_namespaces(flags, [&] { return FARHEAP_NEXT(unshare)(flags); });
}

FARHEAP_EXPORT(long, setns, int descriptor, int flags) {
  return change_namespaces(flags, [&] { return FARHEAP_NEXT(setns)(descriptor, flags); });
}

}  // namespace farheap::privileges
