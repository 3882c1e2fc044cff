#include "tools/cli/run/supervise.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "core/settings/parse.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

// The terminal signals the whole process group, child included, except that it hangs up on a session's
// leader alone. A child's signal to its own group is not sent back to it.
bool child_lacks(const siginfo_t& signal, pid_t child) {
  if (signal.si_code > 0) return signal.si_signo == SIGHUP && getsid(0) == getpid();
  return signal.si_pid != child;
}

int relay_until_ended(pid_t child, const sigset_t& relayed) {
  for (;;) {
    int wait_status = 0;
    if (waitpid(child, &wait_status, WNOHANG | WUNTRACED) == child) {
      if (!WIFSTOPPED(wait_status)) return wait_status;
      // Job control must see us stop too. The SIGCONT that ends this is relayed like any other signal.
      if (WSTOPSIG(wait_status) != SIGSTOP) raise(SIGSTOP);
    }
    siginfo_t signal{};
    if (sigwaitinfo(&relayed, &signal) > 0 && signal.si_signo != SIGCHLD && child_lacks(signal, child)) {
      kill(child, signal.si_signo);
    }
  }
}

}  // namespace

Result<int> supervise(const std::function<int()>& start) {
  sigset_t relayed;
  sigset_t inherited_mask;
  sigfillset(&relayed);
  sigprocmask(SIG_BLOCK, &relayed, &inherited_mask);
  const sighandler_t inherited_handler = std::signal(SIGCHLD, SIG_DFL);  // Ignored, it would lose the status.

  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(kOwnFailureStatus);
    std::signal(SIGCHLD, inherited_handler);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    _exit(start());
  }
  Result<int> result = child < 0 ? Result<int>{system_failure("fork")} : relay_until_ended(child, relayed);
  // What the terminal sent as the child ended must not cut short the work that is left.
  for (const timespec no_wait{}; sigtimedwait(&relayed, nullptr, &no_wait) > 0;) continue;
  std::signal(SIGCHLD, inherited_handler);
  sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
  return result;
}

int end_like(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  std::fflush(nullptr);
  prctl(PR_SET_DUMPABLE, 0);  // A core of ours would replace the child's.
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  return 128 + number;  // A container's first process is immune to its own signals.
}

}  // namespace farheap::cli
