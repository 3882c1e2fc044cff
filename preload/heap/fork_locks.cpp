#include "preload/heap/fork_locks.h"

#include <atomic>

#include "preload/guest/next.h"
#include "preload/heap/jemalloc.h"

namespace farheap::fork_locks {
namespace {

using Handler = void (*)();

// Set while jemalloc starts, which `take` waits for.
constinit Handler lock_all = nullptr;
constinit Handler unlock_in_parent = nullptr;
constinit Handler unlock_in_child = nullptr;

constinit std::atomic<bool> has_had_threads{false};

}  // namespace

// What jemalloc calls in place of pthread_atfork.
extern "C" int farheap_heap_atfork(Handler before, Handler in_parent, Handler in_child) {
  lock_all = before;
  unlock_in_parent = in_parent;
  unlock_in_child = in_child;
  return 0;
}

void note_thread() { has_had_threads.store(true, std::memory_order_relaxed); }

bool take() {
  // libc starts some threads by itself, and does not count ours.
  const unsigned threads =
      std::atomic_ref{*FARHEAP_NEXT_AS(unsigned, "__nptl_nthreads")}.load(std::memory_order_relaxed);
  if (threads <= 1 && !has_had_threads.load(std::memory_order_relaxed)) return false;
  jemalloc_free(jemalloc_malloc(1));
  lock_all();
  return true;
}

void release_in_parent() { unlock_in_parent(); }

void release_in_child() {
  unlock_in_child();
  has_had_threads.store(false, std::memory_order_relaxed);
}

}  // namespace farheap::fork_locks
