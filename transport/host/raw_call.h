// System calls that pass through no wrapper, leave errno alone and are not cancellation points.
// Any thread may make them, at any time.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cstddef>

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

}  // namespace farheap::raw
