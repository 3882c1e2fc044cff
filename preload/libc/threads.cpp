// Keeps local the few things about threads that are used where no fault can be served.
#include <pthread.h>

#include "preload/guest/next.h"
#include "preload/guest/own_heap.h"
#include "preload/guest/raw.h"
#include "preload/heap/fork_locks.h"
#include "preload/runtime/mappings.h"
#include "preload/runtime/runtime.h"

namespace farheap {
namespace {

// At the top of a stack: glibc's control block, which a dying thread and a fork child both use.
constexpr std::size_t kControlBlockBytes = 2 * kPageBytes;
// glibc keeps the values of so many keys inside the control block, and allocates for the rest.
constexpr pthread_key_t kKeysInControlBlock = 32;

void keep_control_block_local(const pthread_attr_t* attributes) {
  void* base = nullptr;
  std::size_t bytes = 0;
  if (attributes == nullptr || pthread_attr_getstack(attributes, &base, &bytes) != 0) return;
  const std::uintptr_t top =
      reinterpret_cast<std::uintptr_t>(base) + bytes;  // Zero unless a stack was given.
  if (top < kControlBlockBytes) return;
  mappings::add_traits(PageRange::covering(top - kControlBlockBytes, kControlBlockBytes), trait::kKernelUse);
}

bool is_known_to_kernel(const pthread_mutexattr_t* attributes) {
  int protocol = PTHREAD_PRIO_NONE;
  int robustness = PTHREAD_MUTEX_STALLED;
  pthread_mutexattr_getprotocol(attributes, &protocol);
  pthread_mutexattr_getrobust(attributes, &robustness);
  return protocol == PTHREAD_PRIO_INHERIT || robustness == PTHREAD_MUTEX_ROBUST;
}

}  // namespace

FARHEAP_EXPORT(int, pthread_create, pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
               void* argument) {
  fork_locks::note_thread();
  runtime::prepare_threads();
  keep_control_block_local(attributes);
  return FARHEAP_NEXT(pthread_create)(thread, attributes, body, argument);
}

// The kernel fails, rather than faults, on a priority-inheritance or robust mutex that is absent.
FARHEAP_EXPORT(int, pthread_mutex_init, pthread_mutex_t* mutex, const pthread_mutexattr_t* attributes) {
  if (attributes != nullptr && is_known_to_kernel(attributes)) {
    mappings::add_traits(pages_of(mutex, sizeof *mutex), trait::kKernelUse);
  }
  return FARHEAP_NEXT(pthread_mutex_init)(mutex, attributes);
}

// A fork child clears the other threads' values before any handler runs.
FARHEAP_EXPORT(int, pthread_setspecific, pthread_key_t key, const void* value) {
  const auto real_set = FARHEAP_NEXT(pthread_setspecific);
  if (key < kKeysInControlBlock) return real_set(key, value);
  const RaisedFlag fenced{malloc_is_fenced};
  return real_set(key, value);
}

}  // namespace farheap
