// System calls that pass through no wrapper, leave errno alone and are not cancellation points.
// Any thread may make them, at any time.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "transport/host/processor.h"

namespace farheap::raw {

inline long enter(long number, const std::array<long, 6>& arguments) {
  return processor::system_call(number, arguments);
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

// These make the calls that libc does, which are those that seccomp filters allow. Newer processors lack the
// older ones. A negative time is none.
#ifdef SYS_poll
inline constexpr int kPoll = SYS_poll;
inline constexpr int kAccess = SYS_access;
inline constexpr int kFork = SYS_fork;
inline long poll(pollfd* sources, std::size_t count, int milliseconds) {
  return call(kPoll, sources, count, milliseconds);
}
inline long access(const char* path, int mode) { return call(kAccess, path, mode); }
inline long read_link(const char* path, char* target, std::size_t bytes) {
  return call(SYS_readlink, path, target, bytes);
}
#else
inline constexpr int kPoll = SYS_ppoll;
inline constexpr int kAccess = SYS_faccessat;
inline constexpr int kFork = SYS_clone;
inline long poll(pollfd* sources, std::size_t count, int milliseconds) {
  timespec time{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  return call(kPoll, sources, count, milliseconds >= 0 ? &time : nullptr);
}
inline long access(const char* path, int mode) { return call(kAccess, AT_FDCWD, path, mode); }
inline long read_link(const char* path, char* target, std::size_t bytes) {
  return call(SYS_readlinkat, AT_FDCWD, path, target, bytes);
}
#endif
inline long stat(const char* path, struct stat* status) {
  return call(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

}  // namespace farheap::raw
