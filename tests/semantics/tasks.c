// What a program can see of its own tasks, and how they end.
#include <sched.h>
#include <sys/prctl.h>

#include "tests/semantics/harness.h"

// Python warns at each fork if there are more.
CASE(stays_one_thread) {
  char *p = filled_heap(BIG, KEY(1)), status[4096] = {0};
  REQUIRE(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
  REQUIRE(strstr(status, "Threads:\t1\n"));
  CHECK(p, BIG, KEY(1));
}

CASE(last_thread_exits_by_system_call) {
  char* p = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  CHECK(p, BIG, KEY(1));
  if (child == 0) inline_call(SYS_exit, 0, 0, 0, 0, 0, 0);
  CHECK_EXIT(child);
}

static int wait_for_byte(void* fd) { return inline_call(SYS_read, *(int*)fd, (long)&fd, 1, 0, 0, 0) != 1; }

// The kernel takes no fault for a task that is ending.
CASE(thread_id_is_cleared_in_cold_memory) {
  static char stack[65536];
  int gate[2];
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(pipe(gate) == 0);
  pid_t child = clone(wait_for_byte, stack + sizeof stack, CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, gate,
                      NULL, NULL, p);
  REQUIRE(child > 0);
  REQUIRE(madvise(p, UNIT, MADV_PAGEOUT) == 0);
  push_out();
  witness(p, BIG);
  post(gate[1]);
  CHECK_EXIT(child);
  CHECK_ZERO(p, sizeof(pid_t));
}

static char* data;
static struct {
  atomic_int born, checked;
}* children;

static void* fork_for_ever(void*) {
  for (;;) {
    pid_t child = must_fork();
    if (child == 0) {
      children->born++;
      CHECK(data, UNIT, KEY(1));
      children->checked++;
      _exit(0);
    }
  }
}

// Every child that exists must run, and finds nobody to wait for it but this process.
CASE(exit_during_fork) {
  REQUIRE((children = mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED);
  REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  data = filled_heap(BIG, KEY(1));
  for (int round = 0; round < 10; round++) {
    if (must_fork() == 0) {
      start_thread(fork_for_ever, NULL);
      for (int before = children->born; children->born == before;) usleep(100);
      usleep(round * 300);
      _exit(0);
    }
    while (wait(NULL) > 0) continue;
  }
  REQUIRE(children->born >= 10 && children->checked == children->born);
}
