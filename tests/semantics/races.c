// What happens in the middle of something else: a fatal signal, an mremap, a malloc, a dlopen.
#include <dlfcn.h>
#include <limits.h>
#include <sys/socket.h>

#include "tests/semantics/harness.h"

static char* data;
static atomic_bool stop;

// Whatever a killed writer has sent is what it meant to send.
CASE(killed_while_writing) {
  data = filled_heap(BIG, KEY(1));
  char* received = malloc(UNIT);
  for (uint64_t round = 0; round < 60; round++) {
    int ends[2];
    REQUIRE(received && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUFFORCE, &(int){8 * UNIT}, sizeof(int));
    pid_t child = must_fork();
    if (child == 0) {
      for (size_t sent = 0; sent < BIG; sent += 8 * UNIT) REQUIRE(write(ends[1], data + sent, 8 * UNIT) > 0);
      for (;;) pause();
    }
    close(ends[1]);
    size_t total = 0;
    for (ssize_t count; (count = read(ends[0], received, UNIT / 16)) > 0; total += count) {
      if (total >= mix(round) % (4 * UNIT)) kill(child, SIGTERM);
      CHECK(received, count, KEY(1) + total);
    }
    CHECK_KILLED(child, SIGTERM);
    close(ends[0]);
  }
}

static void* read_anywhere(void* seed) {
  for (uint64_t i = (uintptr_t)seed << 32; !stop; i++) (void)*(volatile char*)(data + mix(i) % BIG);
  return NULL;
}

static void with_readers(void (*action)(void)) {
  pthread_t readers[4];
  data = filled_map(BIG, KEY(1));
  for (size_t i = 0; i < COUNT(readers); i++) readers[i] = start_thread(read_anywhere, (void*)i);
  action();
  stop = true;
  for (size_t i = 0; i < COUNT(readers); i++) join_thread(readers[i]);
  CHECK(data, BIG, KEY(1));
}

static void fail_to_move(void) {
  for (int round = 0; round < 200; round++) {
    REQUIRE(mremap(data, BIG, (size_t)120 << 40, MREMAP_MAYMOVE) == MAP_FAILED);
    sched_yield();
  }
}

CASE(failed_mremap_under_readers) { with_readers(fail_to_move); }

// An untouched mapping merges with its new neighbour, which must not notice.
CASE(mremap_next_to_far_pages) {
  char* both = filled_map(2 * BIG, KEY(1));
  char* untouched = mmap(NULL, BIG, RW, ANON, -1, 0);
  REQUIRE(untouched != MAP_FAILED && munmap(both + BIG, BIG) == 0);
  push_out();
  REQUIRE(mremap(untouched, BIG, BIG, MREMAP_MAYMOVE | MREMAP_FIXED, both + BIG) == both + BIG);
  fill(both + BIG, BIG, KEY(1) + BIG);
  pid_t child = must_fork();
  CHECK(both, 2 * BIG, KEY(1));
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

static void fork_and_wait(void) {
  pid_t child = must_fork();
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

static void* read_long_lines(void* text) {
  FILE* stream = fmemopen(text, 100000, "r");
  for (REQUIRE(stream); !stop; rewind(stream)) {
    char* line = NULL;
    REQUIRE(getline(&line, &(size_t){0}, stream) > 0);
    free(line);
  }
  return NULL;
}

static void* flush_all(void* unused) {
  while (!stop) fflush(NULL), usleep(10);
  return unused;
}

// One thread allocates inside a stream's lock, and another waits for that inside the list's.
CASE(fork_while_streams_allocate) {
  data = filled_heap(BIG, KEY(1));
  memset(data, 'a', 100000);
  pthread_t threads[] = {start_thread(read_long_lines, data), start_thread(flush_all, NULL)};
  for (int round = 0; round < 60; round++) fork_and_wait();
  stop = true;
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

static volatile sig_atomic_t forks;

static void fork_again(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info, (void)context;
  fork_and_wait();
  if (++forks < 60) ualarm(500, 0);
}

CASE(fork_from_handler_inside_malloc) {
  data = filled_heap(BIG, KEY(1));
  on_signal(SIGALRM, fork_again, 0);
  ualarm(500, 0);
  while (forks < 60) {
    void* volatile block = malloc(100000);
    free(block);
  }
}

// The first growth of all comes while the dynamic linker's lock is held.
CASE(growth_inside_dlopen) {
  char path[PATH_MAX];
  const char* self = self_path();
  snprintf(path, sizeof path, "%.*s/libgrowing.so", (int)(strrchr(self, '/') - self), self);
  void* library = dlopen(path, RTLD_NOW);
  if (!library) fail(HERE, "%s", dlerror());
  unsigned char* const* block = dlsym(library, "block");
  const size_t* bytes = dlsym(library, "block_bytes");
  REQUIRE(block && *block && bytes);
  for (size_t i = 0; i < *bytes; i += PAGE) REQUIRE((*block)[i] == 1);
}

// However few descriptors are allowed, a fork either works or fails at once.
CASE(fork_under_each_descriptor_limit) {
  data = filled_heap(BIG, KEY(1));
  struct rlimit limit;
  REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  int children = 0;
  for (limit.rlim_cur = 64; limit.rlim_cur >= 8; limit.rlim_cur--) {
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    pid_t child = fork();
    if (child == 0) {
      CHECK(data + BIG / 2, UNIT, KEY(1) + BIG / 2);
      _exit(0);
    }
    REQUIRE(child > 0 || errno == EAGAIN);
    if (child > 0) CHECK_EXIT(child), children++;
  }
  limit.rlim_cur = limit.rlim_max;
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0 && children > 0);
}

static int end_at_once(void* unused) { return unused != NULL; }

// With so few descriptors a clone may fail, and after the kernel has made the child.
CASE(failed_clone_leaves_no_pidfd) {
  _Alignas(16) static char stack[1 << 16];
  data = filled_heap(BIG, KEY(1));
  const int lowest = dup(STDIN_FILENO), flags = CLONE_PIDFD | SIGCHLD;
  REQUIRE(close(lowest) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest + 2, lowest + 2}) == 0);
  for (int by_libc = 0; by_libc < 2; by_libc++) {
    int pidfd = -1;
    const pid_t child = by_libc ? clone(end_at_once, stack + sizeof stack, flags, NULL, &pidfd)
                                : syscall(SYS_clone, (long)flags, 0L, &pidfd, 0L, 0L);
    if (child == 0) _exit(0);
    REQUIRE(child > 0 || errno == EAGAIN);
    if (child > 0) CHECK_EXIT(child), REQUIRE(close(pidfd) == 0);
    REQUIRE(fcntl(lowest, F_GETFD) < 0);
  }
  CHECK(data, BIG, KEY(1));
}

static atomic_bool has_forked_enough;

static void* wipe_and_keep(void* p) {
  while (!has_forked_enough)
    REQUIRE(madvise(p, BIG, MADV_WIPEONFORK) == 0 && madvise(p, BIG, MADV_KEEPONFORK) == 0);
  return NULL;
}

// The child has all of the data or none, whether it was far or not.
CASE(fork_while_advice_changes) {
  char* p = filled_map(BIG, KEY(1));
  pthread_t adviser = start_thread(wipe_and_keep, p);
  for (int round = 0; round < 30; round++) {
    pid_t child = must_fork();
    bool is_wiped = child == 0 && *(volatile uint64_t*)p == 0;
    for (size_t at = 0; child == 0 && at < BIG; at += UNIT)
      is_wiped ? CHECK_ZERO(p + at, PAGE) : CHECK(p + at, PAGE, KEY(1) + at);
    if (child == 0) _exit(0);
    CHECK_EXIT(child);
  }
  has_forked_enough = true;
  join_thread(adviser);
}
