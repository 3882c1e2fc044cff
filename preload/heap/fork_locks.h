// jemalloc's locks around a fork. We call its handlers ourselves, where glibc locks its own malloc: after
// the program's handlers, which may allocate, and after the list of streams. For the thread that forks.
#pragma once

namespace farheap::fork_locks {

// False if there was no need: a lone thread may be forking from a signal handler inside `malloc`.
bool take();
void release_in_parent();
void release_in_child();

}  // namespace farheap::fork_locks
