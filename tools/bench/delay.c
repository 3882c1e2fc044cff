// Preloaded into a node, it makes a longer cable of its tcp connections: no byte is seen until DELAY_US after
// the kernel received it. Requests in flight are delayed together, and nothing is copied or forwarded, so it
// costs one timer for each batch. It needs no queueing discipline, which many kernels lack.
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long delay_ns;

__attribute__((constructor)) static void read_delay(void) {
  const char* microseconds = getenv("DELAY_US");
  delay_ns = microseconds ? 1000 * atol(microseconds) : 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int accept4(int listener, __SOCKADDR_ARG address, socklen_t* length, int flags) {
  const int on = 1;
  const int accepted = (int)syscall(SYS_accept4, listener, address.__sockaddr__, length, flags);
  if (accepted >= 0) setsockopt(accepted, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
  return accepted;
}

ssize_t recvmsg(int socket, struct msghdr* message, int flags) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
  struct msghdr stamped = *message;
  stamped.msg_control = control;
  stamped.msg_controllen = sizeof control;
  const ssize_t received = syscall(SYS_recvmsg, socket, &stamped, flags);
  message->msg_controllen = 0;
  message->msg_flags = stamped.msg_flags;
  if (received <= 0 || !CMSG_FIRSTHDR(&stamped)) return received;

  struct timespec due;
  memcpy(&due, CMSG_DATA(CMSG_FIRSTHDR(&stamped)), sizeof due);
  due.tv_sec += (due.tv_nsec + delay_ns) / 1000000000;
  due.tv_nsec = (due.tv_nsec + delay_ns) % 1000000000;
  clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
  return received;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
