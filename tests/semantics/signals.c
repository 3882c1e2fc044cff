// Signals: they are the program's alone, and a handler may need a cold page at any moment.
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>

#include "tests/semantics/harness.h"

enum { kInterruptions = 1500, kMaxGapMicroseconds = 150 };

static char* data;
static atomic_uint interruptions;
static void (*interruption)(void);

// One shot at a time, so that a slow handler cannot starve the code that it interrupts.
static void arm_timer(void) {
  struct itimerval once = {.it_value.tv_usec = 20 + mix(interruptions) % kMaxGapMicroseconds};
  REQUIRE(setitimer(ITIMER_REAL, &once, NULL) == 0);
}

static void on_alarm(int, siginfo_t*, void*) {
  int saved = errno;
  interruptions++;
  interruption();
  arm_timer();
  errno = saved;
}

static void touch_some_page(void) {
  size_t at = mix(interruptions) % (BIG / PAGE) * PAGE;
  CHECK(data + at, PAGE, KEY(1) + at);
  fill(data + at, PAGE, KEY(1) + at);
}

// Repeats `work` until `handler` has interrupted it `times` times.
static void interrupt(void (*work)(uint64_t), void (*handler)(void), unsigned times, int flags) {
  data = filled_heap(BIG, KEY(1));
  interruption = handler;
  on_signal(SIGALRM, on_alarm, SA_RESTART | flags);
  arm_timer();
  for (uint64_t round = 0; round < 8 || interruptions < times; round++) work(round);
  REQUIRE(signal(SIGALRM, SIG_IGN) != SIG_ERR);
  CHECK(data, BIG, KEY(1));
}

static void allocate(uint64_t round) {
  size_t n = PAGE + mix(round) % ((size_t)64 << round % 22);
  char* p = malloc(n);
  REQUIRE(p);
  fill(p, PAGE, KEY(2));
  REQUIRE((p = realloc(p, 2 * n)));
  CHECK(p, PAGE, KEY(2));
  free(p);
}

static void remap(uint64_t round) {
  char* p = mmap(NULL, MIB, RW, ANON, -1, 0);
  REQUIRE(p != MAP_FAILED);
  fill(p, 2 * PAGE, round);
  REQUIRE((p = mremap(p, MIB, 2 * MIB, MREMAP_MAYMOVE)) != MAP_FAILED);
  REQUIRE(madvise(p + PAGE, PAGE, MADV_DONTNEED) == 0 && mprotect(p, MIB, PROT_READ) == 0);
  CHECK(p, PAGE, round);
  CHECK_ZERO(p + PAGE, PAGE);
  REQUIRE(munmap(p, 2 * MIB) == 0);
}

static void read_slice(uint64_t round) {
  size_t at = mix(round) % (BIG - UNIT);
  CHECK(data + at, UNIT, KEY(1) + at);
}

static void fork_and_read(pid_t (*make_child)(void), uint64_t round) {
  pid_t child = make_child();
  REQUIRE(child >= 0);
  if (child == 0) {
    read_slice(round);
    _exit(0);
  }
  CHECK_EXIT(child);
}

static void fork_from_program(uint64_t round) { fork_and_read(fork, round); }
static void fork_from_handler(void) { fork_and_read(_Fork, interruptions); }
static void remap_from_handler(void) { remap(interruptions); }

CASE(handler_during_malloc) { interrupt(allocate, touch_some_page, kInterruptions, 0); }
CASE(handler_during_mmap) { interrupt(remap, touch_some_page, kInterruptions, 0); }
CASE(handler_during_fault) { interrupt(read_slice, touch_some_page, kInterruptions, 0); }
CASE(handler_during_fork) { interrupt(fork_from_program, touch_some_page, kInterruptions / 10, 0); }
CASE(handler_maps_memory) { interrupt(remap, remap_from_handler, kInterruptions, 0); }

static void fork_at_first(void) {
  if (interruptions <= 20) fork_from_handler();
}

CASE(handler_forks) { interrupt(remap, fork_at_first, 20, 0); }

// A file never gives EINTR or a short count, however often the fault inside the call is interrupted.
static void copy_through_file(uint64_t round) {
  int fd = temp_file(0);
  char* slice = data + mix(round) % (BIG - 4 * UNIT);
  REQUIRE(write(fd, slice, 4 * UNIT) == 4 * UNIT && pread(fd, slice, 4 * UNIT, 0) == 4 * UNIT);
  close(fd);
}

CASE(handler_during_system_call) { interrupt(copy_through_file, touch_some_page, 40, 0); }

static char* use_signal_stack(char* stack) {
  REQUIRE(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 4 * UNIT}, NULL) == 0);
  return stack;
}

static char* signal_stack;

static void touch_from_signal_stack(void) {
  char frame[UNIT / 4];
  REQUIRE((size_t)(frame - signal_stack) < 4 * UNIT);
  fill(frame, sizeof frame, KEY(3));
  touch_some_page();
  CHECK(frame, sizeof frame, KEY(3));
}

// It is the kernel, writing the signal's frame, that first touches the cold stack.
static void on_cold_signal_stack(char* stack) {
  signal_stack = use_signal_stack(stack);
  interrupt(remap, touch_from_signal_stack, 100, SA_ONSTACK);
}

CASE(sigaltstack_heap) { on_cold_signal_stack(filled_heap(4 * UNIT, KEY(2))); }
CASE(sigaltstack_mapped) { on_cold_signal_stack(filled_map(4 * UNIT, KEY(2))); }

static sigjmp_buf escape;

static void jump_out(int, siginfo_t*, void*) { siglongjmp(escape, 1); }

static size_t recurse(size_t depth) {
  volatile char frame[1024] = {1};
  return depth == SIZE_MAX ? 0 : recurse(depth + 1) + frame[0];
}

static void* overflow(void* stack) {
  use_signal_stack(stack);
  if (sigsetjmp(escape, 1) == 0) fail(HERE, "a stack held %zu frames", recurse(0));
  return NULL;
}

CASE(stack_overflow_is_caught) {
  char* stack = filled_heap(4 * UNIT, KEY(2));
  data = filled_heap(BIG, KEY(1));
  on_signal(SIGSEGV, jump_out, SA_ONSTACK);
  join_thread(start_thread(overflow, stack));
  CHECK(data, BIG, KEY(1));
}

// The faults that are left behind must not be mistaken for later ones.
CASE(jump_out_of_fault) {
  data = filled_heap(BIG, KEY(1));
  on_signal(SIGALRM, jump_out, 0);
  while (++interruptions < kInterruptions) {
    if (sigsetjmp(escape, 1) != 0) continue;
    arm_timer();
    for (uint64_t round = KEY(interruptions);; round++) read_slice(round);
  }
  CHECK(data, BIG, KEY(1));
}

static atomic_int deliveries[NSIG];

static void count_delivery(int signal, siginfo_t*, void*) {
  REQUIRE(gettid() == getpid());
  deliveries[signal]++;
}

// libc keeps the first real-time signals for itself.
static bool can_catch(int signal) {
  return signal != SIGKILL && signal != SIGSTOP && (signal <= SIGSYS || signal >= SIGRTMIN);
}

CASE(own_every_signal) {
  for (int signal = 1; signal < NSIG; signal++)
    if (can_catch(signal)) on_signal(signal, count_delivery, 0);
  data = filled_heap(BIG, KEY(1));
  CHECK(data, BIG, KEY(1));
  for (int signal = 1; signal < NSIG; signal++) {
    if (!can_catch(signal)) continue;
    if (deliveries[signal] != 0) fail(HERE, "signal %d came though nobody sent it", signal);
    REQUIRE(kill(getpid(), signal) == 0 && deliveries[signal] == 1);
  }
  CHECK(data, BIG, KEY(1));
}

CASE(no_handler_or_mask_appears) {
  sigset_t before, after;
  REQUIRE(sigprocmask(SIG_SETMASK, NULL, &before) == 0);
  data = filled_heap(BIG, KEY(1));
  fork_from_program(0);
  REQUIRE(sigprocmask(SIG_SETMASK, NULL, &after) == 0);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    if (!can_catch(signal)) continue;
    REQUIRE(sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    REQUIRE(sigismember(&before, signal) == sigismember(&after, signal));
  }
}

// Any other thread that left these unblocked would take them, and end the process.
CASE(blocked_signals_stay_pending) {
  static const int sent[] = {SIGHUP, SIGINT, SIGUSR1, SIGPIPE, SIGALRM, SIGTERM};
  sigset_t all;
  data = filled_heap(BIG, KEY(1));
  REQUIRE(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
  for (size_t i = 0; i < COUNT(sent); i++) REQUIRE(kill(getpid(), sent[i]) == 0);
  CHECK(data, BIG, KEY(1));
  struct signalfd_siginfo received[COUNT(sent) + 1];
  int fd = signalfd(-1, &all, SFD_NONBLOCK);
  REQUIRE(read(fd, received, sizeof received) == COUNT(sent) * sizeof received[0]);
  for (size_t i = 0; i < COUNT(sent); i++) REQUIRE((int)received[i].ssi_signo == sent[i]);
}

// Returns once the child is faulting. It goes on until `stop` is closed, then checks everything.
static pid_t start_faulting_child(int* stop) {
  int ready[2], go[2];
  REQUIRE(pipe(ready) == 0 && pipe2(go, O_NONBLOCK) == 0);
  pid_t child = must_fork();
  if (child == 0) {
    char byte;
    close(go[1]);
    post(ready[1]);
    for (; read(go[0], &byte, 1) < 0; interruptions++) touch_some_page();
    CHECK(data, BIG, KEY(1));
    _exit(0);
  }
  close(ready[1]);
  await(ready[0]);
  *stop = go[1];
  return child;
}

CASE(stop_and_continue) {
  int stop, status;
  data = filled_heap(BIG, KEY(1));
  pid_t child = start_faulting_child(&stop);
  for (uint64_t round = 0; round < 100; round++) {
    REQUIRE(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    REQUIRE(kill(child, SIGCONT) == 0);
    read_slice(round);
  }
  close(stop);
  CHECK_EXIT(child);
}

CASE(killed_while_faulting) {
  static const int fatal[] = {SIGINT, SIGTERM, SIGKILL, SIGHUP};
  data = filled_heap(BIG, KEY(1));
  for (size_t i = 0; i < COUNT(fatal); i++) {
    int stop;
    pid_t child = start_faulting_child(&stop);
    read_slice(i);
    REQUIRE(kill(child, fatal[i]) == 0);
    CHECK_KILLED(child, fatal[i]);
  }
  CHECK(data, BIG, KEY(1));
}

CASE(wild_access_is_fatal) {
  REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  data = filled_map(BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) {
    REQUIRE(munmap(data + UNIT, PAGE) == 0);
    _exit(*(volatile char*)(data + UNIT));
  }
  CHECK_KILLED(child, SIGSEGV);
}
