// Keeps local the few things about threads that are used where no fault can be served, and announces
// their stacks.
#include <link.h>
#include <pthread.h>

#include <cstdlib>
#include <span>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/heap/kept_blocks.h"

namespace farheap {
namespace {

// glibc keeps the values of so many keys inside the control block, and allocates for the rest.
constexpr pthread_key_t kKeysInControlBlock = 32;

constexpr std::size_t kUsualStackBytes = 8 * kMiB;

// libc maps a stack by itself, unless one is given.
std::size_t stack_bytes_for(const pthread_attr_t* attributes) {
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  std::size_t bytes = 0;
  pthread_attr_getstacksize(attributes != nullptr ? attributes : &defaults, &bytes);
  return bytes;
}

struct ThreadStart {
  void* (*body)(void*);
  void* argument;
  std::size_t stack_bytes;
};

// A thread could fill a large stack before its creator had announced it.
void* announce_stack_and_run(void* argument) {
  const ThreadStart start = *static_cast<ThreadStart*>(argument);
  std::free(argument);
  runtime::note_mapped(start.stack_bytes);
  return start.body(start.argument);
}

// The kernel uses a thread's control block as it ends, and a fork child those of all its parent's threads.
void keep_control_block(std::uintptr_t end) {
  constexpr std::size_t kBytes = kStackTopPages * kPageBytes;
  if (end >= kBytes) runtime::keep_local(PageRange::covering(end - kBytes, kBytes));
}

// Where it lies below the thread-local data, much of that puts it out of the stack's top pages.
bool has_deep_control_blocks() {
  if (processor::kControlBlockIsAboveTls) return false;
  std::size_t bytes = 0;
  const auto add = [](dl_phdr_info* object, std::size_t, void* sum) {
    for (const ElfW(Phdr) & segment : std::span{object->dlpi_phdr, object->dlpi_phnum})
      *static_cast<std::size_t*>(sum) += segment.p_type == PT_TLS ? segment.p_memsz + segment.p_align : 0;
    return 0;
  };
  dl_iterate_phdr(add, &bytes);
  return bytes > kStackTopPages * kPageBytes / 2;
}

// Zero unless a stack was given.
std::uintptr_t given_stack_top(const pthread_attr_t* attributes) {
  void* base = nullptr;
  std::size_t bytes = 0;
  return attributes != nullptr && pthread_attr_getstack(attributes, &base, &bytes) == 0
             ? reinterpret_cast<std::uintptr_t>(base) + bytes
             : 0;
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
  const auto real_create = FARHEAP_NEXT(pthread_create);
  keep_control_block(given_stack_top(attributes));  // The agent knows those that libc maps by their guards.
  const std::size_t stack_bytes = stack_bytes_for(attributes);
  auto* const start =
      stack_bytes > kUsualStackBytes ? static_cast<ThreadStart*>(std::malloc(sizeof(ThreadStart))) : nullptr;
  if (start != nullptr) *start = {body, argument, stack_bytes};
  const int error = start != nullptr ? real_create(thread, attributes, announce_stack_and_run, start)
                                     : real_create(thread, attributes, body, argument);
  if (error != 0) return std::free(start), error;
  if (stack_bytes <= kUsualStackBytes) runtime::note_mapped(stack_bytes);
  if (has_deep_control_blocks()) runtime::keep_local(pages_of(reinterpret_cast<void*>(*thread), kPageBytes));
  return 0;
}

// The kernel fails, rather than faults, on a priority-inheritance or robust mutex that is absent.
FARHEAP_EXPORT(int, pthread_mutex_init, pthread_mutex_t* mutex, const pthread_mutexattr_t* attributes) {
  if (attributes != nullptr && is_known_to_kernel(attributes)) {
    runtime::keep_local(pages_of(mutex, sizeof *mutex));
  }
  return FARHEAP_NEXT(pthread_mutex_init)(mutex, attributes);
}

// A fork child clears the other threads' values before any handler runs.
FARHEAP_EXPORT(int, pthread_setspecific, pthread_key_t key, const void* value) {
  const auto real_set = FARHEAP_NEXT(pthread_setspecific);
  if (key < kKeysInControlBlock) return real_set(key, value);
  const RaisedFlag kept{blocks_stay_local};
  return real_set(key, value);
}

}  // namespace farheap
