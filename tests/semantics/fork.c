// New processes: each must see a snapshot of its parent, or nothing of it.
#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <spawn.h>

#include "tests/semantics/harness.h"

static char* data;

static _Noreturn void check_rewrite_exit(uint64_t key) {
  CHECK(data, BIG, key);
  fill(data, BIG, KEY(99));
  CHECK(data, BIG, KEY(99));
  _exit(0);
}

static void child_overwrites(pid_t (*make_child)(void)) {
  pid_t child = make_child();
  REQUIRE(child >= 0);
  if (child == 0) check_rewrite_exit(KEY(1));
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(1));
}

CASE(fork_child_overwrites) {
  data = filled_heap(BIG, KEY(1));
  child_overwrites(fork);
}

CASE(fork_mapped) {
  data = filled_map(BIG, KEY(1));
  child_overwrites(fork);
}

static pid_t raw_fork(void) { return syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L); }

// Neither of these two runs the pthread_atfork handlers.
CASE(fork_by_syscall_function) {
  data = filled_heap(BIG, KEY(1));
  child_overwrites(raw_fork);
}

CASE(fork_without_handlers) {
  data = filled_heap(BIG, KEY(1));
  child_overwrites(_Fork);
}

// The child looks only after the parent has overwritten or freed its copy.
static void parent_goes_first(bool release) {
  int go[2];
  data = filled_heap(BIG, KEY(1));
  REQUIRE(pipe(go) == 0);
  pid_t child = must_fork();
  if (child == 0) {
    close(go[1]);
    await(go[0]);
    check_rewrite_exit(KEY(1));
  }
  if (release) {
    free(data);
    data = filled_heap(BIG, KEY(2));
  } else {
    fill(data, BIG, KEY(2));
  }
  post(go[1]);
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(2));
}

CASE(fork_parent_overwrites) { parent_goes_first(false); }
CASE(fork_parent_frees) { parent_goes_first(true); }

CASE(fork_both_overwrite) {
  data = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) check_rewrite_exit(KEY(1));
  fill(data, BIG, KEY(2));
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(2));
}

CASE(fork_grandchild) {
  size_t half = BIG / 2;
  data = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) {
    fill(data, half, KEY(2));
    pid_t grandchild = must_fork();
    if (grandchild == 0) {
      CHECK(data, half, KEY(2));
      CHECK(data + half, half, KEY(1) + half);
      _exit(0);
    }
    fill(data, BIG, KEY(3));
    CHECK_EXIT(grandchild);
    check_rewrite_exit(KEY(3));
  }
  fill(data, BIG, KEY(4));
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(4));
}

// The role fills memory, forks and goes away. Once it has been reaped, the orphan it left checks the memory
// and reports back.
static void outlive_parent(const char* role) {
  int go[2], verdict[2];
  REQUIRE(pipe2(go, O_CLOEXEC) == 0 && pipe2(verdict, O_CLOEXEC) == 0);
  pid_t parent = start_role(role, go[0], verdict[1]);
  close(verdict[1]);
  REQUIRE(waitpid(parent, NULL, 0) == parent);
  post(go[1]);
  await(verdict[0]);
  REQUIRE(read(verdict[0], &(char){0}, 1) == 0);  // The orphan has ended too.
}

static _Noreturn void orphan(void) {
  await(STDIN_FILENO);
  push_out();
  CHECK(data, BIG, KEY(1));
  post(STDOUT_FILENO);
  _exit(0);
}

ROLE(exiting_parent) {
  data = filled_heap(BIG, KEY(1));
  if (must_fork() == 0) orphan();
}

ROLE(killed_parent) {
  role_exiting_parent();
  raise(SIGKILL);
}

ROLE(execing_parent) {
  role_exiting_parent();
  REQUIRE(execl("/bin/sh", "sh", "-c", ":", (char*)NULL) == 0);
}

ROLE(daemon) {
  data = filled_heap(BIG, KEY(1));
  REQUIRE(daemon(0, 1) == 0);
  orphan();
}

CASE(fork_parent_exits) { outlive_parent("--exiting_parent"); }
CASE(fork_parent_killed) { outlive_parent("--killed_parent"); }
CASE(fork_parent_execs) { outlive_parent("--execing_parent"); }
CASE(daemon) { outlive_parent("--daemon"); }

// Each child checks the slice rewritten just before it and the one about to be.
CASE(fork_fifty) {
  size_t slice = BIG / 50, at = 0;
  data = filled_heap(BIG, KEY(1));
  for (int i = 0; i < 50; i++, at += slice) {
    pid_t child = must_fork();
    if (child == 0) {
      CHECK(data + at, slice, KEY(1) + at);
      if (i > 0) CHECK(data + at - slice, slice, KEY(2) + at - slice);
      exit(0);
    }
    fill(data + at, slice, KEY(2) + at);
    CHECK_EXIT(child);
  }
  CHECK(data, at, KEY(2));
  CHECK(data + at, BIG - at, KEY(1) + at);
}

static atomic_bool stop;

static void* fault_and_allocate(void* seed) {
  for (uint64_t i = KEY((size_t)seed); !stop; i++) {
    size_t n = 1 + mix(i) % (UNIT / 4), at = mix(~i) % (BIG - n);
    char *heap = filled_heap(n, i), *map = filled_map(n, i);
    CHECK(data + at, n, KEY(1) + at);
    CHECK(heap, n, i);
    CHECK(map, n, i);
    free(heap);
    REQUIRE(munmap(map, n) == 0);
  }
  return NULL;
}

CASE(fork_busy_threads) {
  size_t slice = BIG / 16;
  pthread_t threads[3];
  data = filled_heap(BIG, KEY(1));
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(fault_and_allocate, (void*)i);
  for (size_t at = 0; at < BIG; at += slice) {
    pid_t child = must_fork();
    if (child == 0) {
      CHECK(data + at, slice, KEY(1) + at);
      CHECK(filled_heap(UNIT, KEY(2)), UNIT, KEY(2));
      CHECK(filled_map(UNIT, KEY(2)), UNIT, KEY(2));
      _exit(0);
    }
    CHECK_EXIT(child);
  }
  stop = true;
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  CHECK(data, BIG, KEY(1));
}

static void* fork_from_thread(void* unused) {
  child_overwrites(fork);
  return unused;
}

CASE(fork_two_threads) {
  data = filled_heap(BIG, KEY(1));
  pthread_t other = start_thread(fork_from_thread, NULL);
  child_overwrites(fork);
  join_thread(other);
}

static void touch_and_allocate(void) {
  CHECK(data, BIG, KEY(1));
  free(filled_heap(UNIT, KEY(2)));
}

CASE(fork_handlers) {
  data = filled_heap(BIG, KEY(1));
  REQUIRE(pthread_atfork(touch_and_allocate, touch_and_allocate, touch_and_allocate) == 0);
  child_overwrites(fork);
}

// In a child, libc itself resets every open FILE and the records of the other threads before any fork
// handler runs. Here all of those are cold.
static void* idle(void* unused) {
  pause();
  return unused;
}

CASE(fork_cold_libc_state) {
  FILE* files[64];
  pthread_attr_t attr;
  pthread_t thread;
  for (size_t i = 0; i < COUNT(files); i++)
    REQUIRE((files[i] = fopen("/dev/zero", "r")) && fgetc(files[i]) == 0);
  pthread_attr_init(&attr);
  REQUIRE(pthread_attr_setstack(&attr, filled_heap(2 * UNIT, KEY(2)), 2 * UNIT) == 0);
  REQUIRE(pthread_create(&thread, &attr, idle, NULL) == 0);
  data = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) {
    for (size_t i = 0; i < COUNT(files); i++) REQUIRE(fgetc(files[i]) == 0 && fclose(files[i]) == 0);
    check_rewrite_exit(KEY(1));
  }
  CHECK_EXIT(child);
}

// The forking thread's own stack and thread-local storage are heap memory.
CASE(fork_on_heap_stack) {
  pthread_attr_t attr;
  pthread_t thread;
  pthread_attr_init(&attr);
  REQUIRE(pthread_attr_setstack(&attr, filled_heap(2 * UNIT, KEY(2)), 2 * UNIT) == 0);
  data = filled_heap(BIG, KEY(1));
  REQUIRE(pthread_create(&thread, &attr, fork_from_thread, NULL) == 0);
  join_thread(thread);
}

ROLE(spawned) {
  const char* greeting = getenv("GREETING");
  REQUIRE(greeting && strcmp(greeting, "hello") == 0);
  CHECK(filled_heap(BIG, KEY(5)), BIG, KEY(5));
}

// The new program's arguments and environment are cold when exec reads them.
static char** cold_arguments(void) {
  char** argv = calloc(3, sizeof *argv);
  REQUIRE(argv && setenv("GREETING", "hello", 1) == 0);
  argv[0] = strdup(self_path());
  argv[1] = strdup("--spawned");
  data = filled_heap(BIG, KEY(1));
  return argv;
}

CASE(vfork_exec) {
  char** argv = cold_arguments();
  pid_t child = vfork();
  if (child == 0) {
    execv(argv[0], argv);
    _exit(127);
  }
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(1));
}

CASE(fork_exec) {
  char** argv = cold_arguments();
  pid_t child = must_fork();
  if (child == 0) REQUIRE(execv(argv[0], argv) == 0);
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(1));
}

CASE(posix_spawn) {
  char** argv = cold_arguments();
  pid_t child;
  REQUIRE(posix_spawn(&child, argv[0], NULL, NULL, argv, environ) == 0);
  CHECK_EXIT(child);
  CHECK(data, BIG, KEY(1));
}

CASE(exec_fails_then_succeeds) {
  char** argv = cold_arguments();
  REQUIRE(execv("/dev/null/missing", argv) < 0 && errno == ENOTDIR);
  CHECK(data, BIG, KEY(1));
  REQUIRE(execv(argv[0], argv) == 0);
}

CASE(system_popen) {
  char line[16];
  data = filled_heap(BIG, KEY(1));
  REQUIRE(system("exit 3") == W_EXITCODE(3, 0));
  FILE* output = popen("echo hello", "r");
  REQUIRE(output && fgets(line, sizeof line, output) && strcmp(line, "hello\n") == 0);
  REQUIRE(pclose(output) == 0);
  CHECK(data, BIG, KEY(1));
}

// libc keeps the program's own string in the environment.
CASE(fork_cold_environment) {
  char* entry = filled_heap(4 * UNIT, KEY(2)) + 2 * UNIT;
  REQUIRE(putenv(strcpy(entry, "GREETING=hello")) == 0);
  data = filled_heap(BIG, KEY(1));
  CHECK_EXIT(start_role("--spawned", STDIN_FILENO, STDOUT_FILENO));
}

// Handlers must go with the library that registered them.
CASE(fork_after_dlclose) {
  char path[PATH_MAX];
  const char* self = self_path();
  snprintf(path, sizeof path, "%.*s/libatfork.so", (int)(strrchr(self, '/') - self), self);
  data = filled_heap(BIG, KEY(1));
  void* library = dlopen(path, RTLD_NOW);
  if (!library) fail(HERE, "%s", dlerror());
  const int* calls = dlsym(library, "handler_calls");
  child_overwrites(fork);
  REQUIRE(calls && *calls == 2);
  REQUIRE(dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
  child_overwrites(fork);
}

static int overwrite_in_clone(void* unused) {
  (void)unused;
  check_rewrite_exit(KEY(1));
}

// libc's clone(), with the child's stack in cold memory.
CASE(fork_by_clone) {
  char* stack = filled_map(4 * UNIT, KEY(2));
  data = filled_heap(BIG, KEY(1));
  CHECK_EXIT(clone(overwrite_in_clone, stack + 4 * UNIT, SIGCHLD, NULL));
  CHECK(stack, 3 * UNIT, KEY(2));
  CHECK(data, BIG, KEY(1));
}

CASE(fork_child_killed) {
  int ready[2];
  data = filled_heap(BIG, KEY(1));
  REQUIRE(pipe(ready) == 0);
  pid_t child = must_fork();
  if (child == 0) {
    fill(data, BIG / 2, KEY(2));
    post(ready[1]);
    for (;;) fill(data, BIG, KEY(3));
  }
  close(ready[1]);
  await(ready[0]);
  REQUIRE(kill(child, SIGKILL) == 0);
  CHECK_KILLED(child, SIGKILL);
  CHECK(data, BIG, KEY(1));
}

// Neither side has anything to page until after the fork.
CASE(fork_before_growing) {
  pid_t child = must_fork();
  data = filled_heap(BIG, KEY(child));
  CHECK(data, BIG, KEY(child));
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(no_stray_children) {
  data = filled_heap(BIG, KEY(1));
  child_overwrites(fork);
  REQUIRE(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}
