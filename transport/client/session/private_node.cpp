#include "transport/client/session/private_node.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <memory>

#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::size_t kStackBytes = 64 * kKiB;

// Three processes take part: the program, a go-between whose end raises no signal, and the node, which
// the go-between leaves as an orphan. The last two run in the program's memory, on stacks of their own.
struct Launch {
  std::array<const char*, 3> arguments{};
  int socket = -1;
  int report = -1;  // Closed by a successful exec, or given its errno.
  bool go_between_stays = false;
  alignas(16) std::array<std::byte, kStackBytes> go_between_stack;
  alignas(16) std::array<std::byte, kStackBytes> node_stack;
};

// The program, or the preloaded library, may define libc's functions and `syscall` itself, and errno
// belongs to the calling thread. Failure is a negative errno value.
long raw_call(long number, long first = 0, long second = 0, long third = 0) {
#if defined(__x86_64__)
  register long fourth asm("r10") = 0;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(fourth)
               : "rcx", "r11", "memory");
  return number;
#else
  const long result = ::syscall(number, first, second, third, 0);
  return result < 0 ? -errno : result;
#endif
}

long address_of(const void* pointer) { return reinterpret_cast<long>(pointer); }

int report_failure(int report, long result) {
  const int number = static_cast<int>(-result);
  raw_call(SYS_write, report, address_of(&number), sizeof number);
  return 1;
}

int become_node(void* argument) {
  const Launch& launch = *static_cast<const Launch*>(argument);
  const long report = raw_call(SYS_fcntl, launch.report, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (report < 0) return report_failure(launch.report, report);
  raw_call(SYS_dup3, launch.socket, STDIN_FILENO);
  raw_call(SYS_fcntl, STDIN_FILENO, F_SETFD, 0);
  raw_call(SYS_close_range, STDOUT_FILENO, report - 1);
  raw_call(SYS_close_range, report + 1, ~0U);
  const std::array<const char*, 1> no_environment{};
  return report_failure(static_cast<int>(report),
                        raw_call(SYS_execve, address_of(launch.arguments[0]),
                                 address_of(launch.arguments.data()), address_of(no_environment.data())));
}

int go_between(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  raw_call(SYS_setsid);
  const int node =
      ::clone(become_node, launch.node_stack.data() + kStackBytes, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
  if (node < 0) return report_failure(launch.report, -EAGAIN);
  raw_call(SYS_close_range, 0, ~0U);
  if (launch.go_between_stays) raw_call(SYS_wait4, node, 0, __WALL);
  return 0;
}

// An orphan would come back to such a program as an ordinary child.
bool adopts_orphans() {
  int is_subreaper = 0;
  ::prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper != 0 || ::getpid() == 1;
}

int start_go_between(Launch& launch) {
  // None of the program's handlers may run in the other two.
  // Not by pthread_sigmask, which would unblock the signals that glibc reserves.
  const std::uint64_t all = UINT64_MAX;
  std::uint64_t before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  const int process = ::clone(go_between, launch.go_between_stack.data() + kStackBytes, CLONE_VM, &launch);
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof before);
  return process;
}

}  // namespace

Result<Descriptor> launch_private_node(const std::string& command_path) {
  Result<std::pair<Descriptor, Descriptor>> sockets = socket_pair();
  if (!sockets.ok()) return sockets.status();
  std::array<int, 2> pipe_ends{};
  if (::pipe2(pipe_ends.data(), O_CLOEXEC) != 0) return system_failure("open a pipe");
  const Descriptor report{pipe_ends[0]};
  Descriptor report_writer{pipe_ends[1]};

  auto launch = std::make_unique_for_overwrite<Launch>();
  launch->arguments = {command_path.c_str(), kPrivateNodeCommand, nullptr};
  launch->socket = sockets->second.get();
  launch->report = report_writer.get();
  launch->go_between_stays = adopts_orphans();
  const int process = start_go_between(*launch);
  if (process < 0) return system_failure("start a process");
  report_writer.reset();

  int failure = 0;
  while (::read(report.get(), &failure, sizeof failure) < 0 && errno == EINTR) {
  }
  if (launch->go_between_stays && failure == 0) {
    [[maybe_unused]] const Launch* const still_in_use = launch.release();
  } else {
    while (::waitpid(process, nullptr, __WCLONE) < 0 && errno == EINTR) {
    }
  }
  if (failure == 0) return std::move(sockets->first);
  return Status{Error::kUnreachable,
                format_text("cannot run %s: %s; reinstall farheap, or set FARHEAP_REMOTE",
                            command_path.c_str(), describe_errno(failure))};
}

}  // namespace farheap
