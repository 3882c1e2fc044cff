// System calls that pass through no wrapper, leave errno alone and are not cancellation points.
// Any thread may make them, at any time.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "core/paging/table/page.h"

// Begins the definition of a function that the program sees, which must also be listed in exports.map.
// In C++ it has another name, so that libc's headers, which rename some functions, have no say in it.
#define FARHEAP_EXPORT(Result, name, ...)                                                   \
  extern "C" [[gnu::visibility("default")]] Result exported_##name(__VA_ARGS__) asm(#name); \
  Result exported_##name(__VA_ARGS__)

namespace farheap::raw {

inline long enter(long number, const std::array<long, 6>& arguments) {
#if defined(__x86_64__)
  register long fourth asm("r10") = arguments[3];
  register long fifth asm("r8") = arguments[4];
  register long sixth asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
#else
#error "farheap runs on x86-64 only"
#endif
}

template <typename T>
long to_word(T* pointer) {
  return reinterpret_cast<long>(pointer);
}
inline long to_word(std::nullptr_t) { return 0; }
inline long to_word(long number) { return number; }

// The kernel's own result: a negated errno on failure.
template <typename... Arguments>
long call(long number, Arguments... arguments) {
  return enter(number, {to_word(arguments)...});
}

inline bool failed(long result) { return result < 0 && result > -4096; }

// The result as libc would give it.
inline long with_errno(long result) {
  if (!failed(result)) return result;
  errno = static_cast<int>(-result);
  return -1;
}

inline long advise(PageRange pages, int advice) {
  return call(SYS_madvise, pages.address(), pages.bytes(), advice);
}

inline int process_id() { return static_cast<int>(call(SYS_getpid)); }
inline int thread_id() { return static_cast<int>(call(SYS_gettid)); }

}  // namespace farheap::raw

namespace farheap {

inline PageRange pages_of(const void* start, std::uint64_t bytes) {
  return PageRange::covering(reinterpret_cast<std::uintptr_t>(start), bytes);
}

class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  ~KeptErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace farheap
