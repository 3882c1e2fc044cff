#include "preload/libc/privileges.h"

#include <grp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "preload/guest/next.h"
#include "preload/guest/raw.h"
#include "preload/runtime/runtime.h"

namespace farheap::privileges {

void before_changing_user(std::initializer_list<uid_t> users) {
  const auto is_ordinary = [](uid_t user) { return user != 0 && user != static_cast<uid_t>(-1); };
  if (::geteuid() == 0 && std::ranges::any_of(users, is_ordinary)) runtime::acquire();
}

void before_unsharing(int flags) {
  // A new user namespace is refused to a process with threads, so ours must not start for it.
  if ((flags & CLONE_NEWUSER) == 0 && (flags & (CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID)) != 0)
    runtime::acquire();
}

long after_changing_identity(long result) {
  if (result == 0) runtime::follow_credentials();
  return result;
}

long after_changing_namespaces(long result, int flags) {
  if (result == 0 && (flags == 0 || (flags & CLONE_NEWNET) != 0)) runtime::follow_network();
  return result;
}

FARHEAP_EXPORT(long, setuid, uid_t user) {
  before_changing_user({user});
  return after_changing_identity(FARHEAP_NEXT(setuid)(user));
}

FARHEAP_EXPORT(long, seteuid, uid_t user) {
  before_changing_user({user});
  return after_changing_identity(FARHEAP_NEXT(seteuid)(user));
}

FARHEAP_EXPORT(long, setreuid, uid_t real, uid_t effective) {
  before_changing_user({real, effective});
  return after_changing_identity(FARHEAP_NEXT(setreuid)(real, effective));
}

FARHEAP_EXPORT(long, setresuid, uid_t real, uid_t effective, uid_t saved) {
  before_changing_user({real, effective, saved});
  return after_changing_identity(FARHEAP_NEXT(setresuid)(real, effective, saved));
}

FARHEAP_EXPORT(long, setgid, gid_t group) { return after_changing_identity(FARHEAP_NEXT(setgid)(group)); }

FARHEAP_EXPORT(long, setegid, gid_t group) { return after_changing_identity(FARHEAP_NEXT(setegid)(group)); }

FARHEAP_EXPORT(long, setregid, gid_t real, gid_t effective) {
  return after_changing_identity(FARHEAP_NEXT(setregid)(real, effective));
}

FARHEAP_EXPORT(long, setresgid, gid_t real, gid_t effective, gid_t saved) {
  return after_changing_identity(FARHEAP_NEXT(setresgid)(real, effective, saved));
}

FARHEAP_EXPORT(long, setgroups, size_t count, const gid_t* groups) {
  return after_changing_identity(FARHEAP_NEXT(setgroups)(count, groups));
}

FARHEAP_EXPORT(long, initgroups, const char* user, gid_t group) {
  return after_changing_identity(FARHEAP_NEXT(initgroups)(user, group));
}

FARHEAP_EXPORT(long, chroot, const char* path) {
  runtime::acquire();
  return FARHEAP_NEXT(chroot)(path);
}

FARHEAP_EXPORT(long, unshare, int flags) {
  before_unsharing(flags);
  return after_changing_namespaces(FARHEAP_NEXT(unshare)(flags), flags);
}

FARHEAP_EXPORT(long, setns, int descriptor, int flags) {
  return after_changing_namespaces(FARHEAP_NEXT(setns)(descriptor, flags), flags);
}

}  // namespace farheap::privileges
