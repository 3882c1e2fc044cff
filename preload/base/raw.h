// What the library's wrappers share: how they are exported, and how they reach the kernel. Any thread.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <ctime>

#include "core/paging/table/page.h"
#include "transport/host/raw_call.h"

// Begins the definition of a function that the program sees, which must also be listed in exports.map.
// In C++ it has another name, so that libc's headers, which rename some functions, have no say in it.
#define FARHEAP_EXPORT(Result, name, ...)                                                   \
  extern "C" [[gnu::visibility("default")]] Result exported_##name(__VA_ARGS__) asm(#name); \
  Result exported_##name(__VA_ARGS__)

namespace farheap::raw {

// The result as libc would give it.
inline long with_errno(long result) {
  if (!failed(result)) return result;
  errno = static_cast<int>(-result);
  return -1;
}

inline long advise(PageRange pages, int advice) {
  return call(SYS_madvise, pages.address(), pages.bytes(), advice);
}

// Reads from each page that can be read, by a futex wait that ends at once.
inline void touch(PageRange pages) {
  const timespec no_time{};
  for (Page page = pages.begin; page < pages.end; ++page)
    call(SYS_futex, page << kPageShift, FUTEX_WAIT_PRIVATE, 0x7a57a57a, &no_time);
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
