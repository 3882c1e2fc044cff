#include "preload/libc/direct_io.h"

#include "preload/guest/next.h"
#include "preload/guest/raw.h"

namespace farheap {

// A caller that passes no mode leaves the register as it was, and libc does not look at it.
#define FARHEAP_WRAP_OPEN(name)                                                                      \
  FARHEAP_EXPORT(long, name, const char* path, int flags, mode_t mode) {                             \
    return after_open(FARHEAP_NEXT_AS(int(const char*, int, ...), #name)(path, flags, mode), flags); \
  }
#define FARHEAP_WRAP_OPENAT(name)                                                                            \
  FARHEAP_EXPORT(long, name, int directory, const char* path, int flags, mode_t mode) {                      \
    return after_open(FARHEAP_NEXT_AS(int(int, const char*, int, ...), #name)(directory, path, flags, mode), \
                      flags);                                                                                \
  }
#define FARHEAP_WRAP_FCNTL(name)                                                                           \
  FARHEAP_EXPORT(long, name, int descriptor, int command, long argument) {                                 \
    return after_fcntl(FARHEAP_NEXT_AS(int(int, int, ...), #name)(descriptor, command, argument), command, \
                       argument);                                                                          \
  }

FARHEAP_WRAP_OPEN(open)
FARHEAP_WRAP_OPEN(open64)
FARHEAP_WRAP_OPEN(__open_2)
FARHEAP_WRAP_OPEN(__open64_2)
FARHEAP_WRAP_OPENAT(openat)
FARHEAP_WRAP_OPENAT(openat64)
FARHEAP_WRAP_OPENAT(__openat_2)
FARHEAP_WRAP_OPENAT(__openat64_2)
FARHEAP_WRAP_FCNTL(fcntl)
FARHEAP_WRAP_FCNTL(fcntl64)

}  // namespace farheap
