// Start-up and exit: memory works before any constructor and after every destructor, and the process ends
// when it would have, with the status that it would have had.
#include "tests/semantics/harness.h"

enum { kChosenStatus = 42 };

static char* data;
static char* small;

// The executable's preinit array runs before the constructors of every library, preloaded ones too.
static void allocate_first(int argc, char** argv, char**) {
  if (argc != 2 || strcmp(argv[1], "before_constructors") != 0) return;
  small = filled_heap(100, KEY(2));
  data = filled_heap(BIG, KEY(1));
  free(filled_heap(UNIT, KEY(3)));
  REQUIRE(munmap(filled_map(UNIT, KEY(3)), UNIT) == 0);
}
__attribute__((used, section(".preinit_array"))) static void (*const kPreinit)(int, char**,
                                                                               char**) = allocate_first;

CASE(before_constructors) {
  REQUIRE(data && small);
  push_out();
  CHECK(data, BIG, KEY(1));
  REQUIRE((small = realloc(small, BIG)) && (data = realloc(data, 2 * BIG)));
  CHECK(small, 100, KEY(2));
  CHECK(data, BIG, KEY(1));
  free(small);
  free(data);
}

// A role calls this from the late place that it is about. Its parent fails unless the call happens.
static void use_memory_and_report(void) {
  CHECK(data, BIG, KEY(1));
  char* more = filled_heap(BIG / 2, KEY(2));
  CHECK(more, BIG / 2, KEY(2));
  free(more);
  post(STDOUT_FILENO);
}

static void expect_report_and_status(const char* role, int expected) {
  int verdict[2], status;
  REQUIRE(pipe2(verdict, O_CLOEXEC) == 0);
  push_out();
  pid_t child = start_role(role, STDIN_FILENO, verdict[1]);
  close(verdict[1]);
  await(verdict[0]);
  REQUIRE(waitpid(child, &status, 0) == child);
  if (status != expected) fail(HERE, "wait status %#x, expected %#x", status, expected);
}

#define LATE_CASE(name, wait_status)                                \
  CASE(name) { expect_report_and_status("--" #name, wait_status); } \
  ROLE(name)

LATE_CASE(in_atexit, W_EXITCODE(kChosenStatus, 0)) {
  REQUIRE(atexit(use_memory_and_report) == 0);
  data = filled_heap(BIG, KEY(1));
  exit(kChosenStatus);
}

LATE_CASE(in_quick_exit, W_EXITCODE(kChosenStatus, 0)) {
  REQUIRE(at_quick_exit(use_memory_and_report) == 0);
  data = filled_heap(BIG, KEY(1));
  quick_exit(kChosenStatus);
}

static bool destructor_wanted;

__attribute__((destructor)) static void last_destructor(void) {
  if (destructor_wanted) use_memory_and_report();
}

LATE_CASE(in_destructor, 0) {
  data = filled_heap(BIG, KEY(1));
  destructor_wanted = true;
}

static ssize_t flush_late(void*, const char*, size_t n) {
  if (!data) data = filled_heap(BIG, KEY(1));
  use_memory_and_report();
  return n;
}

// exit() flushes streams after the destructors of every library have run.
static void leave_stream_to_flush(void) {
  FILE* stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = flush_late});
  REQUIRE(stream && fputc('x', stream) == 'x');
}

LATE_CASE(after_destructors, 0) {
  data = filled_heap(BIG, KEY(1));
  leave_stream_to_flush();
}

LATE_CASE(first_growth_after_destructors, 0) { leave_stream_to_flush(); }

static pthread_t main_thread;

static void* outlive_main(void* unused) {
  join_thread(main_thread);
  if (!data) data = filled_heap(BIG, KEY(1));
  CHECK(data, BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) {
    CHECK(data, BIG, KEY(1));
    _exit(0);
  }
  CHECK_EXIT(child);
  return unused;
}

// When the last thread returns, libc calls exit(0) for it.
static _Noreturn void end_main_thread(void) {
  REQUIRE(atexit(use_memory_and_report) == 0);
  main_thread = pthread_self();
  start_thread(outlive_main, NULL);
  pthread_exit(NULL);
}

LATE_CASE(main_thread_exits, 0) {
  data = filled_heap(BIG, KEY(1));
  end_main_thread();
}

LATE_CASE(main_thread_exits_early, 0) { end_main_thread(); }

LATE_CASE(only_thread_exits, 0) {
  REQUIRE(atexit(use_memory_and_report) == 0);
  data = filled_heap(BIG, KEY(1));
  pthread_exit(NULL);
}

static void destroy_value(void*) { use_memory_and_report(); }

static void* set_value(void* value) {
  pthread_key_t key;
  REQUIRE(pthread_key_create(&key, destroy_value) == 0 && pthread_setspecific(key, value) == 0);
  return NULL;
}

LATE_CASE(in_thread_destructor, 0) {
  data = filled_heap(BIG, KEY(1));
  join_thread(start_thread(set_value, data));
}

static void* fault_forever(void* seed) {
  for (uint64_t i = KEY((size_t)seed);; i++) {
    size_t at = mix(i) % (BIG - PAGE);
    CHECK(data + at, PAGE, KEY(1) + at);
  }
  return NULL;
}

static void start_faulting_threads(void) {
  data = filled_heap(BIG, KEY(1));
  for (size_t i = 0; i < 3; i++) start_thread(fault_forever, (void*)i);
  use_memory_and_report();
}

LATE_CASE(exit_while_faulting, W_EXITCODE(kChosenStatus, 0)) {
  start_faulting_threads();
  exit(kChosenStatus);
}

LATE_CASE(abort_while_faulting, SIGABRT) {
  REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  start_faulting_threads();
  abort();
}

static void* exec_shell(void*) {
  execl("/bin/sh", "sh", "-c", "exit 42", (char*)NULL);
  fail(HERE, "exec: %m");
}

LATE_CASE(exec_from_thread_while_faulting, W_EXITCODE(kChosenStatus, 0)) {
  start_faulting_threads();
  join_thread(start_thread(exec_shell, NULL));
}

ROLE(buffer_output) {
  static const size_t kChunk = 1000;
  char* buffer = malloc(BIG);
  data = filled_heap(BIG / 2, KEY(1));
  REQUIRE(buffer && setvbuf(stdout, buffer, _IOFBF, BIG) == 0);
  for (size_t at = 0; at < BIG / 2; at += kChunk)
    REQUIRE(fwrite(data + at, at + kChunk < BIG / 2 ? kChunk : BIG / 2 - at, 1, stdout) == 1);
  push_out();
  REQUIRE(lseek(STDOUT_FILENO, 0, SEEK_CUR) < (off_t)UNIT);
}

CASE(exit_flushes_cold_buffer) {
  int fd = temp_file(0);
  CHECK_EXIT(start_role("--buffer_output", STDIN_FILENO, fd));
  REQUIRE((data = malloc(BIG)) && pread(fd, data, BIG, 0) == BIG / 2);
  CHECK(data, BIG / 2, KEY(1));
}
