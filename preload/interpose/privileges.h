// What must happen around a call that changes who the program is or what it can reach.
// For the program's threads.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <initializer_list>

#include "preload/attach/runtime.h"

namespace farheap::privileges {

void before_changing_user(std::initializer_list<uid_t> users);
// These take the arguments of the system calls.
void before_prctl(long option, long second, long third);
void before_seccomp(long operation, long filter);

// Around unshare or setns, which `change` calls. No flags, for setns, may mean any.
template <typename Change>
long change_namespaces(int flags, Change change) {
  if ((flags & (CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID)) != 0 && (flags & CLONE_NEWUSER) == 0)
    runtime::acquire();
  const runtime::NetworkChange network{flags == 0 || (flags & CLONE_NEWNET) != 0};
  const long result = change();
  if (result == 0) network.follow();
  return result;
}

}  // namespace farheap::privileges
