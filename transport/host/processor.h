// All that depends on the processor, but for the cipher. None of it calls libc, and any thread may use it.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace farheap::processor {

#if defined(__x86_64__)

inline constexpr const char* kOldestLinux = "5.14";
inline constexpr std::uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
inline constexpr std::size_t kCloneChildIdArgument = 3;
// glibc's control block of a thread is at the top of its stack, above its thread-local data.
inline constexpr bool kControlBlockIsAboveTls = true;

inline long system_call(long number, const std::array<long, 6>& arguments) {
  register long fourth asm("r10") = arguments[3];
  register long fifth asm("r8") = arguments[4];
  register long sixth asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

// Starts a task on `stack_top` that runs `body(argument)` and exits with its result. `argument` is also its
// thread pointer, if `flags` give it one. Returns as the kernel does.
inline long clone_task(unsigned long flags, void* stack_top, int (*body)(void*), void* argument,
                       void* cleared_at_exit) {
  long result = SYS_clone;
  register void* cleared asm("r10") = cleared_at_exit;
  register void* thread_pointer asm("r8") = argument;
  register int (*function)(void*) asm("r9") = body;
  asm volatile(
      "syscall\n test %%rax, %%rax\n jnz 1f\n"
      "xor %%ebp, %%ebp\n mov %%r8, %%rdi\n call *%%r9\n mov %%eax, %%edi\n mov %[exit], %%eax\n syscall\n"
      "1:"
      : "+a"(result)
      : "D"(flags), "S"(stack_top), "d"(0), "r"(cleared), "r"(thread_pointer),
        "r"(function), [exit] "i"(SYS_exit)
      : "rcx", "r11", "memory");
  return result;
}

// `bytes` is a multiple of 64, and not zero.
inline void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

inline void pause() { __builtin_ia32_pause(); }

#elif defined(__aarch64__)

// Its userfaultfd could not write-protect before.
inline constexpr const char* kOldestLinux = "6.10";
inline constexpr std::uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;
inline constexpr std::size_t kCloneChildIdArgument = 4;
inline constexpr bool kControlBlockIsAboveTls = false;

inline long system_call(long number, const std::array<long, 6>& arguments) {
  const auto [a, b, c, d, e, f] = arguments;
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}

inline long clone_task(unsigned long flags, void* stack_top, int (*body)(void*), void* argument,
                       void* cleared_at_exit) {
  register long number asm("x8") = SYS_clone;
  register unsigned long result asm("x0") = flags;
  register void* stack asm("x1") = stack_top;
  register void* parent_id asm("x2") = nullptr;
  register void* thread_pointer asm("x3") = argument;
  register void* cleared asm("x4") = cleared_at_exit;
  register int (*function)(void*) asm("x5") = body;
  asm volatile(
      "svc 0\n cbnz x0, 1f\n"
      "mov x29, 0\n mov x0, x3\n blr x5\n mov x8, %[exit]\n svc 0\n"
      "1:"
      : "+r"(result)
      : "r"(number), "r"(stack), "r"(parent_id), "r"(thread_pointer), "r"(cleared),
        "r"(function), [exit] "i"(SYS_exit)
      : "memory");
  return static_cast<long>(result);
}

inline void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  asm volatile("1: ld1 {v0.16b-v3.16b}, [%1], 64\n st1 {v0.16b-v3.16b}, [%0], 64\n subs %2, %2, 64\n b.ne 1b"
               : "+r"(to), "+r"(from), "+r"(bytes)
               :
               : "v0", "v1", "v2", "v3", "cc", "memory");
}

inline void pause() { asm volatile("yield"); }

#else
#error "farheap runs on x86-64 and aarch64"
#endif

}  // namespace farheap::processor
