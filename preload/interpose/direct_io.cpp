#include "preload/interpose/direct_io.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"

namespace farheap {
namespace {

constexpr unsigned kVerbsOnDemand = 1U << 6;

// libibverbs may have been loaded late and privately, so it is asked itself.
template <typename... Rest>
void* register_with_verbs(const char* name, unsigned access, void* domain, void* start, size_t bytes,
                          Rest... rest) {
  void* verbs = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = dlsym(verbs != nullptr ? verbs : RTLD_NEXT, name);
  if (verbs != nullptr) dlclose(verbs);
  if (function == nullptr) {
    errno = ENOSYS;
    return nullptr;
  }
  if ((access & kVerbsOnDemand) == 0) before_pinning(start, bytes);
  return reinterpret_cast<void* (*)(void*, void*, size_t, Rest..., unsigned)>(function)(domain, start, bytes,
                                                                                        rest..., access);
}

}  // namespace

void before_pinning(const void* start, std::size_t bytes) {
  const PageRange pages = pages_of(start, bytes);
  if (!runtime::is_attached()) return;
  runtime::announce_pin();
  raw::advise(pages, MADV_POPULATE_READ);
}

FARHEAP_EXPORT(void*, ibv_reg_mr, void* domain, void* start, size_t bytes, unsigned access) {
  return register_with_verbs("ibv_reg_mr", access, domain, start, bytes);
}

FARHEAP_EXPORT(void*, ibv_reg_mr_iova, void* domain, void* start, size_t bytes, std::uint64_t iova,
               unsigned access) {
  return register_with_verbs("ibv_reg_mr_iova", access, domain, start, bytes, iova);
}

FARHEAP_EXPORT(void*, ibv_reg_mr_iova2, void* domain, void* start, size_t bytes, std::uint64_t iova,
               unsigned access) {
  return register_with_verbs("ibv_reg_mr_iova2", access, domain, start, bytes, iova);
}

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
