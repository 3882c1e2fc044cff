// Programs that confine themselves, or run at the edge of their limits.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "tests/semantics/harness.h"

enum { kNobody = 65534 };

// The listed calls get `listed`, and all others `rest`.
static void filter(const int* calls, size_t count, unsigned listed, unsigned rest, unsigned flags) {
  struct sock_filter code[128] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
  unsigned short length = 1;
  for (size_t i = 0; i < count; i++) {
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], 0, 1);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET, listed);
  }
  code[length++] = (struct sock_filter)BPF_STMT(BPF_RET, rest);
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){length, code}) == 0);
}

static void allow_only_own_calls(unsigned refusal, unsigned flags) {
  static const int calls[] = {SYS_write,           SYS_brk,           SYS_mmap,       SYS_munmap,
                              SYS_mremap,          SYS_mprotect,      SYS_madvise,    SYS_mincore,
                              SYS_futex,           SYS_clone,         SYS_wait4,      SYS_exit_group,
                              SYS_set_robust_list, SYS_getrandom,     SYS_getpid,     SYS_gettid,
                              SYS_rt_sigprocmask,  SYS_clock_gettime, SYS_sched_yield};
  filter(calls, COUNT(calls), SECCOMP_RET_ALLOW, refusal, flags);
}

// As systemd's SystemCallFilter=@system-service does.
static void deny_unusual_calls(void) {
  static const int calls[] = {SYS_userfaultfd, SYS_ptrace,      SYS_mount,
                              SYS_bpf,         SYS_pidfd_getfd, SYS_perf_event_open};
  filter(calls, COUNT(calls), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, SECCOMP_FILTER_FLAG_TSYNC);
}

static void check_here_and_in_child(char* p) {
  CHECK(p, BIG, KEY(1));
  pid_t child = must_fork();
  CHECK(p, BIG, KEY(1));
  CHECK(filled_heap(UNIT, KEY(2)), UNIT, KEY(2));
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(seccomp_kills_for_all_else) {
  char* p = filled_heap(BIG, KEY(1));
  allow_only_own_calls(SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
  check_here_and_in_child(p);
}

CASE(seccomp_refuses_all_else) {
  char* p = filled_heap(BIG, KEY(1));
  allow_only_own_calls(SECCOMP_RET_ERRNO | EPERM, 0);
  check_here_and_in_child(p);
}

ROLE(confined_from_the_start) {
  allow_only_own_calls(SECCOMP_RET_KILL_PROCESS, 0);
  check_here_and_in_child(filled_heap(BIG, KEY(1)));
}

ROLE(fill_and_fork) { check_here_and_in_child(filled_heap(BIG, KEY(1))); }

CASE(seccomp_of_a_service) {
  deny_unusual_calls();
  role_fill_and_fork();
}

CASE(seccomp_inherited_by_exec) {
  deny_unusual_calls();
  CHECK_EXIT(start_role("--fill_and_fork", STDIN_FILENO, STDOUT_FILENO));
}

// Nothing could keep its userfaultfd open if the agent and the helper were killed.
ROLE(without_io_uring_or_aio) {
  static const int calls[] = {SYS_io_uring_setup, SYS_io_setup};
  filter(calls, COUNT(calls), SECCOMP_RET_ERRNO | ENOSYS, SECCOMP_RET_ALLOW, 0);
  execl(self_path(), self_path(), "--read_four_times", NULL);
  fail(HERE, "exec: %m");
}

// The steps of sshd's sandbox, in its order.
CASE(privilege_separation) {
  if (geteuid() != 0) skip("only root can change its root directory");
  char* p = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) {
    REQUIRE(chroot("/proc/self/fdinfo") == 0 && chdir("/") == 0 && setuid(kNobody) == 0);
    static const int limits[] = {RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC};
    for (size_t i = 0; i < COUNT(limits); i++) REQUIRE(setrlimit(limits[i], &(struct rlimit){0, 0}) == 0);
    CHECK(p, BIG, KEY(1));
    allow_only_own_calls(SECCOMP_RET_KILL_PROCESS, 0);
    CHECK(p, BIG, KEY(1));
    _exit(0);
  }
  CHECK_EXIT(child);
}

// Each fork gives EAGAIN or a child that runs, whatever the number of tasks that are left.
CASE(fork_near_task_limit) {
  if (geteuid() != 0) skip("only root can become a user who has no other process");
  char* p = filled_heap(BIG, KEY(1));
  REQUIRE(setuid(3000000 + getpid()) == 0);
  int children = 0;
  for (rlim_t most = 8; most > 0; most--) {
    REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){most, most}) == 0);
    pid_t child = fork();
    REQUIRE(child >= 0 || errno == EAGAIN);
    CHECK(p + most * UNIT, UNIT, KEY(1) + most * UNIT);
    if (child == 0) _exit(0);
    if (child > 0) CHECK_EXIT(child), children++;
  }
  REQUIRE(children > 0 && children < 8);
}

CASE(signal_queue_full) {
  char* p = filled_heap(BIG, KEY(1));
  sigset_t set;
  REQUIRE(sigemptyset(&set) == 0 && sigaddset(&set, SIGRTMIN) == 0 &&
          sigprocmask(SIG_BLOCK, &set, NULL) == 0);
  REQUIRE(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){16, 16}) == 0);
  while (sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0) continue;
  check_here_and_in_child(p);
  free(p);
}
