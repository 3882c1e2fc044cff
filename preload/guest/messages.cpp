#include "preload/guest/messages.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <atomic>
#include <csignal>
#include <string_view>

#include "core/base/log.h"
#include "preload/guest/raw.h"

namespace farheap::messages {
namespace {

// The reader of a full pipe may be waiting for us.
constexpr int kMaxWaitMilliseconds = 1000;
constexpr int kStandardError = 2;
constexpr int kAppendFlags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

constinit const char* log_path = "";
constinit int own_log = -1;
constinit thread_local bool has_own_table = false;

// Places in our table, so that a message can still be written when that is full.
constinit std::array<std::atomic<long>, 2> spares{-1, -1};

void fill_spares() {
  for (std::atomic<long>& spare : spares) {
    if (spare.load(std::memory_order_relaxed) >= 0) continue;
    const long other = spare.exchange(raw::call(SYS_epoll_create1, O_CLOEXEC), std::memory_order_relaxed);
    if (other >= 0) raw::call(SYS_close, other);
  }
}

void close_spares() {
  for (std::atomic<long>& spare : spares) {
    if (const long number = spare.exchange(-1, std::memory_order_relaxed); number >= 0)
      raw::call(SYS_close, number);
  }
}

// A copy that is closed again at once: holding it would keep a pipe from reaching its end.
long borrow_standard_error() {
  const long process = raw::call(SYS_pidfd_open, raw::process_id(), 0);
  const long copy = raw::call(SYS_pidfd_getfd, process, kStandardError, 0);
  raw::call(SYS_close, process);
  return copy >= 0 ? copy : raw::call(SYS_openat, AT_FDCWD, "/proc/self/fd/2", kAppendFlags);
}

void write_to(long descriptor, std::string_view line) {
  pollfd ready{.fd = static_cast<int>(descriptor), .events = POLLOUT};
  if (raw::call(SYS_poll, &ready, 1, kMaxWaitMilliseconds) != 1 || ready.revents != POLLOUT) return;
  raw::call(SYS_write, descriptor, line.data(), line.size());
}

void write_line(std::string_view line) {
  if (has_own_table && own_log >= 0) return write_to(own_log, line);
  if (has_own_table) close_spares();
  long opened = open_log();
  if (opened < 0 && !has_own_table) return write_to(kStandardError, line);
  if (opened < 0) opened = borrow_standard_error();
  if (opened >= 0) {
    write_to(opened, line);
    raw::call(SYS_close, opened);
  }
  if (has_own_table) fill_spares();
}

// As the kernel ends a process whose page it cannot read. No handler may turn that into a zero page.
void die_by_sigbus() {
  const std::array<std::uint64_t, 4> default_action{};
  const std::uint64_t sigbus = std::uint64_t{1} << (SIGBUS - 1);
  raw::call(SYS_rt_sigaction, SIGBUS, &default_action, nullptr, sizeof sigbus);
  raw::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &sigbus, nullptr, sizeof sigbus);
  raw::call(SYS_tgkill, raw::process_id(), raw::thread_id(), SIGBUS);
  raw::call(SYS_exit_group, 128 + SIGBUS);  // The first process of a namespace ignores the signal.
}

}  // namespace

void configure(const char* log_file) {
  log_path = log_file;
  set_log_sink({.write = write_line, .end_process = die_by_sigbus});
}

void mark_own_table() { has_own_table = true; }

int open_log() {
  if (*log_path == '\0') return -1;
  return static_cast<int>(
      std::max(raw::call(SYS_openat, AT_FDCWD, log_path, kAppendFlags | O_CREAT, 0666), -1L));
}

void begin_own_table() {
  mark_own_table();
  own_log = -1;
  for (std::atomic<long>& spare : spares) spare.store(-1, std::memory_order_relaxed);
  fill_spares();
}

void use_log(int descriptor) { own_log = descriptor; }

}  // namespace farheap::messages
