// What must happen around a call that changes who the program is or what it can reach.
// For the program's threads.
#pragma once

#include <sys/types.h>

#include <initializer_list>

namespace farheap::privileges {

void before_changing_user(std::initializer_list<uid_t> users);
void before_unsharing(int flags);
// These pass on the call's result, which is zero for success.
long after_changing_identity(long result);
long after_changing_namespaces(long result, int flags);

}  // namespace farheap::privileges
