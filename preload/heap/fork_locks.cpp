#include "preload/heap/fork_locks.h"

#include <sys/single_threaded.h>

#include "preload/heap/allocator.h"
#include "preload/heap/heap.h"
#include "preload/heap/jemalloc.h"

namespace farheap::fork_locks {
namespace {

using Handler = void (*)();

// Set while jemalloc starts, which `take` waits for.
constinit Handler lock_all = nullptr;
constinit Handler unlock_in_parent = nullptr;
constinit Handler unlock_in_child = nullptr;

}  // namespace

// What jemalloc calls in place of pthread_atfork.
extern "C" int farheap_heap_atfork(Handler before, Handler in_parent, Handler in_child) {
  lock_all = before;
  unlock_in_parent = in_parent;
  unlock_in_child = in_child;
  return 0;
}

bool take() {
  if (__libc_single_threaded != 0 || !allocator::is_ours() || !heap::start_jemalloc()) return false;
  jemalloc_free(jemalloc_malloc(1));
  lock_all();
  return true;
}

void release_in_parent() { unlock_in_parent(); }

void release_in_child() { unlock_in_child(); }

}  // namespace farheap::fork_locks
