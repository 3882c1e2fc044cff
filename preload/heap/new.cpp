// Every `operator new` and `operator delete`, by their mangled names.
//
// A program may replace any of them, and the standard then has the others call the replacement. So each
// goes through the dynamic linker to the one it is defined by, and at last to `malloc` and `free`. When
// there is no memory, the program's own C++ library takes over: it has the handler, and can throw.
#include <dlfcn.h>

#include <cstdlib>

#include "core/base/log.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"

namespace farheap {
namespace {

using std::size_t;
using Tag = const void*;  // std::nothrow.

template <typename Result, typename... Arguments>
Result call_programs_own(const char* name, Arguments... arguments) {
  void* function = dlsym(RTLD_NEXT, name);
  for (const char* library : {"libstdc++.so.6", "libc++.so.1"}) {
    void* handle = function == nullptr ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (handle != nullptr) function = dlsym(handle, name);
  }
  return function != nullptr ? reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...) : nullptr;
}

void* or_abort(void* block) {
  if (block != nullptr) return block;
  log_line("operator new found no memory, and no C++ library to throw std::bad_alloc");
  std::abort();
}

template <typename Function>
bool is_replaced(Function* function) {
  return !is_ours(reinterpret_cast<void*>(function));
}

}  // namespace

FARHEAP_EXPORT(void*, _Znwm, size_t bytes) {
  void* block = std::malloc(bytes);
  return block != nullptr ? block : or_abort(call_programs_own<void*>("_Znwm", bytes));
}

FARHEAP_EXPORT(void*, _ZnwmSt11align_val_t, size_t bytes, size_t alignment) {
  void* block = std::aligned_alloc(alignment, bytes);
  return block != nullptr ? block
                          : or_abort(call_programs_own<void*>("_ZnwmSt11align_val_t", bytes, alignment));
}

FARHEAP_EXPORT(void*, _Znam, size_t bytes) { return exported__Znwm(bytes); }
FARHEAP_EXPORT(void*, _ZnamSt11align_val_t, size_t bytes, size_t alignment) {
  return exported__ZnwmSt11align_val_t(bytes, alignment);
}

// Only the program's library can catch what a replacement throws.
FARHEAP_EXPORT(void*, _ZnwmRKSt9nothrow_t, size_t bytes, Tag tag) {
  void* block = is_replaced(exported__Znwm) ? nullptr : std::malloc(bytes);
  return block != nullptr ? block : call_programs_own<void*>("_ZnwmRKSt9nothrow_t", bytes, tag);
}

FARHEAP_EXPORT(void*, _ZnamRKSt9nothrow_t, size_t bytes, Tag tag) {
  void* block = is_replaced(exported__Znwm) || is_replaced(exported__Znam) ? nullptr : std::malloc(bytes);
  return block != nullptr ? block : call_programs_own<void*>("_ZnamRKSt9nothrow_t", bytes, tag);
}

FARHEAP_EXPORT(void*, _ZnwmSt11align_val_tRKSt9nothrow_t, size_t bytes, size_t alignment, Tag tag) {
  void* block = is_replaced(exported__ZnwmSt11align_val_t) ? nullptr : std::aligned_alloc(alignment, bytes);
  return block != nullptr
             ? block
             : call_programs_own<void*>("_ZnwmSt11align_val_tRKSt9nothrow_t", bytes, alignment, tag);
}

FARHEAP_EXPORT(void*, _ZnamSt11align_val_tRKSt9nothrow_t, size_t bytes, size_t alignment, Tag tag) {
  const bool replaced =
      is_replaced(exported__ZnwmSt11align_val_t) || is_replaced(exported__ZnamSt11align_val_t);
  void* block = replaced ? nullptr : std::aligned_alloc(alignment, bytes);
  return block != nullptr
             ? block
             : call_programs_own<void*>("_ZnamSt11align_val_tRKSt9nothrow_t", bytes, alignment, tag);
}

FARHEAP_EXPORT(void, _ZdlPv, void* block) { std::free(block); }
FARHEAP_EXPORT(void, _ZdlPvm, void* block, size_t) { exported__ZdlPv(block); }
FARHEAP_EXPORT(void, _ZdlPvRKSt9nothrow_t, void* block, Tag) { exported__ZdlPv(block); }
FARHEAP_EXPORT(void, _ZdaPv, void* block) { exported__ZdlPv(block); }
FARHEAP_EXPORT(void, _ZdaPvm, void* block, size_t) { exported__ZdaPv(block); }
FARHEAP_EXPORT(void, _ZdaPvRKSt9nothrow_t, void* block, Tag) { exported__ZdaPv(block); }

FARHEAP_EXPORT(void, _ZdlPvSt11align_val_t, void* block, size_t) { std::free(block); }
FARHEAP_EXPORT(void, _ZdlPvmSt11align_val_t, void* block, size_t, size_t alignment) {
  exported__ZdlPvSt11align_val_t(block, alignment);
}
FARHEAP_EXPORT(void, _ZdlPvSt11align_val_tRKSt9nothrow_t, void* block, size_t alignment, Tag) {
  exported__ZdlPvSt11align_val_t(block, alignment);
}
FARHEAP_EXPORT(void, _ZdaPvSt11align_val_t, void* block, size_t alignment) {
  exported__ZdlPvSt11align_val_t(block, alignment);
}
FARHEAP_EXPORT(void, _ZdaPvmSt11align_val_t, void* block, size_t, size_t alignment) {
  exported__ZdaPvSt11align_val_t(block, alignment);
}
FARHEAP_EXPORT(void, _ZdaPvSt11align_val_tRKSt9nothrow_t, void* block, size_t alignment, Tag) {
  exported__ZdaPvSt11align_val_t(block, alignment);
}

}  // namespace farheap
