// farheap-agent: the one process that pages a job. The first helper that needs it starts it, with its
// listening socket, and it ends with the last process that it serves.
//
// It inherits a mask that blocks every signal, and keeps it: a program must still be paged while it handles a
// SIGTERM that was sent to its whole job.
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>

#include "core/settings/parse.h"
#include "preload/agent/job.h"
#include "transport/host/memory_limit.h"
#include "transport/os/socket.h"

namespace farheap {
namespace {

constexpr long kTimerSlackNanoseconds = 1000;

// Libraries write to standard error unasked, and that must not reach a node.
void hold_nothing_of_the_jobs() {
  const int null = open("/dev/null", O_RDWR);
  const int filler = null >= 0 ? null : epoll_create1(0);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(filler, standard);
  closefrom(kAgentListener + 1);
  setpgid(0, 0);
}

void raise_limits() {
  for (const auto resource :
       {RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace
}  // namespace farheap

int main(int argc, char** /*argv*/) {
  using namespace farheap;
  if (local_address(kAgentListener).family() != AF_UNIX) {
    std::fputs("farheap: only libfarheap.so starts the agent; use `farheap run`\n", stderr);
    return 2;
  }
  // With an argument it is to be nobody's child. If that fails it stays the helper's, which waits for it.
  if (argc > 1 && fork() != 0) _exit(0);
  hold_nothing_of_the_jobs();
  raise_limits();
  prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // The compressed tier gives memory back in small pieces.
  mallopt(M_ARENA_MAX, 1);                // Its memory counts against the job's cap.
  mallopt(M_TOP_PAD, 2 * kMiB);           // Each fork makes and frees a page table.
  Job::serve(Descriptor{kAgentListener}, parse_settings(environ, host_memory_bytes));
}
