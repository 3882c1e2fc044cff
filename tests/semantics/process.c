// Process-wide changes that can take resources away from a library.
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>

#include "tests/semantics/harness.h"

#define NOBODY 65534

// After change(), memory must still be usable here and in a new child.
static void survive(void (*change)(void)) {
  char* p = filled_heap(BIG, KEY(1));
  change();
  CHECK(p, BIG, KEY(1));
  fill(p, BIG, KEY(2));
  pid_t child = must_fork();
  if (child == 0) {
    push_out();
    CHECK(p, BIG, KEY(2));
    _exit(0);
  }
  CHECK_EXIT(child);
  CHECK(p, BIG, KEY(2));
}

static int fd_limit(void) {
  long limit = sysconf(_SC_OPEN_MAX);
  return limit < 65536 ? limit : 65536;
}

static void close_in_loop(void) {
  for (int fd = 3, limit = fd_limit(); fd < limit; fd++) close(fd);
}

static void close_by_syscall(void) {
  if (syscall(SYS_close_range, 3, ~0U, 0) != 0) skip("close_range is unavailable");
}

static void close_by_libc(void) { closefrom(3); }

static void dup_over_everything(void) {
  int null = open("/dev/null", O_RDWR);
  for (int fd = 3, limit = fd_limit(); fd < limit; fd++) REQUIRE(dup2(null, fd) == fd);
  push_out();
  close_in_loop();
}

CASE(close_loop) { survive(close_in_loop); }
CASE(close_range) { survive(close_by_syscall); }
CASE(closefrom) { survive(close_by_libc); }
CASE(dup2_over_all) { survive(dup_over_everything); }

// A library that kept a closed descriptor's number would write into the file.
CASE(fd_numbers_reused) {
  char* p = filled_heap(BIG, KEY(1));
  close_in_loop();
  int file = temp_file(0);
  REQUIRE(file == 3);
  for (int fd = 4; fd < 256; fd++) REQUIRE(dup(file) == fd);
  CHECK(p, BIG, KEY(1));
  REQUIRE(lseek(file, 0, SEEK_END) == 0);
}

// Nothing else may hold a copy of the program's descriptors.
CASE(close_gives_eof) {
  int before[2], go[2];
  char byte;
  REQUIRE(pipe(before) == 0 && pipe(go) == 0);
  char* p = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  close(before[1]);
  if (child == 0) {
    close(go[1]);
    await(go[0]);
    CHECK(p, BIG, KEY(1));
    _exit(0);
  }
  REQUIRE(read(before[0], &byte, 1) == 0);
  post(go[1]);
  CHECK_EXIT(child);
}

static void use_up_descriptors(void) {
  REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
  while (dup(STDERR_FILENO) >= 0);
}

CASE(fds_exhausted) { survive(use_up_descriptors); }

static void become_nobody(void) {
  if (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0)
    skip("changing user needs privilege");
}

CASE(setuid_nobody) { survive(become_nobody); }

// The usual pre-fork server: the worker is unprivileged from birth.
CASE(setuid_fork_syscalls) {
  int fd = temp_file(0);
  char* p = filled_heap(BIG, KEY(1));
  become_nobody();
  pid_t child = must_fork();
  if (child == 0) {
    REQUIRE(write(fd, p, BIG) == BIG);
    fill(p, BIG, KEY(2));
    REQUIRE(pread(fd, p, BIG, 0) == BIG);
    CHECK(p, BIG, KEY(1));
    _exit(0);
  }
  CHECK_EXIT(child);
}

static void change_directory(void) { REQUIRE(chdir("/") == 0 && clearenv() == 0); }

// The new root is empty: no /dev, /proc or libraries.
static void change_root(void) {
  char path[] = "/tmp/semantics.XXXXXX";
  REQUIRE(mkdtemp(path) && chdir(path) == 0 && rmdir(path) == 0);
  if (chroot(".") != 0) skip("chroot needs privilege");
}

static void become_undumpable(void) {
  REQUIRE(prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0);
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
}

static void leave_network(void) {
  if (unshare(CLONE_NEWNET) != 0) skip("network namespaces are unavailable");
}

// The kernel allows this only in a process with a single thread.
static void enter_user_namespace(void) {
  if (unshare(CLONE_NEWUSER) != 0) {
    if (errno == EINVAL && access("/proc/self/ns/user", F_OK) == 0)
      documented_limit("unshare(CLONE_NEWUSER)");
    skip("user namespaces are unavailable");
  }
}

static void limit_file_size(void) { REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}) == 0); }

static void close_standard_streams(void) {
  REQUIRE(close(STDIN_FILENO) == 0 && close(STDOUT_FILENO) == 0);
  push_out();
  REQUIRE(dup(STDERR_FILENO) == STDIN_FILENO && close(STDIN_FILENO) == 0);
}

// Here the change comes first, while there is nothing to page yet.
static void survive_early(void (*change)(void)) {
  change();
  survive(push_out);
}

CASE(early_setuid) { survive_early(become_nobody); }
CASE(early_chroot) { survive_early(change_root); }
CASE(early_clearenv) { survive_early(change_directory); }
CASE(early_close_range) { survive_early(close_by_syscall); }
CASE(early_unshare_network) { survive_early(leave_network); }
CASE(file_size_limit) { survive(limit_file_size); }
CASE(standard_streams_closed) { survive(close_standard_streams); }
CASE(chdir_clearenv) { survive(change_directory); }
CASE(chroot) { survive(change_root); }
CASE(undumpable) { survive(become_undumpable); }
CASE(unshare_network) { survive(leave_network); }
CASE(unshare_user) { survive(enter_user_namespace); }
