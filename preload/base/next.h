// Finds the definition that one of our wrappers hides. Any thread.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <type_traits>

#include "core/base/log.h"

namespace farheap {

// One for each use. The linker gathers them into one array, so that all can be looked up before `main`:
// `dlsym` is not safe in a signal handler or after `_Fork`.
struct alignas(16) NextSymbol {
  const char* name;
  std::atomic<void*> address{nullptr};

  // Null if no later library has it. Every thread would store the same value, so relaxed is enough.
  void* find() {
    void* known = address.load(std::memory_order_relaxed);
    if (known == nullptr) address.store(known = dlsym(RTLD_NEXT, name), std::memory_order_relaxed);
    return known;
  }
  void* get() {
    void* found = find();
    if (found == nullptr) fatal("this C library lacks %s; farheap needs glibc 2.34 or later", name);
    return found;
  }
};

}  // namespace farheap

// Not for use in a template or an inline function, whose statics the compiler keeps out of the array.
// NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type.
#define FARHEAP_NEXT_AS(Type, name)                                                                  \
  ([] {                                                                                              \
    [[gnu::section("farheap_next"), gnu::used]] static constinit ::farheap::NextSymbol symbol{name}; \
    return reinterpret_cast<std::add_pointer_t<Type>>(symbol.get());                                 \
  }())
// NOLINTEND(bugprone-macro-parentheses)
#define FARHEAP_NEXT(function) (reinterpret_cast<decltype(&::function)>(FARHEAP_NEXT_AS(void, #function)))

extern "C" farheap::NextSymbol __start_farheap_next[];
extern "C" farheap::NextSymbol __stop_farheap_next[];
// The linker's marks for the start of this library and the end of its code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];
extern "C" [[gnu::visibility("hidden")]] const char __etext[];

namespace farheap {

// Whether a function that the dynamic linker has chosen is in this library.
inline bool is_ours(const void* function) { return function >= __ehdr_start && function < __etext; }

inline void find_next_symbols() {
  for (NextSymbol* symbol = __start_farheap_next; symbol != __stop_farheap_next; ++symbol) symbol->find();
}

}  // namespace farheap
