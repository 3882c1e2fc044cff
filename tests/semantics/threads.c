// Concurrent access, synchronisation objects and stacks in allocated memory.
#include <linux/futex.h>
#include <sched.h>
#include <ucontext.h>

#include "tests/semantics/harness.h"

#define THREADS 4

static char* shared;

static void run_threads(void* (*run)(void*)) {
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++) threads[i] = start_thread(run, (void*)i);
  for (size_t i = 0; i < THREADS; i++) join_thread(threads[i]);
}

static void* read_everything(void* unused) {
  CHECK(shared, BIG, KEY(1));
  return unused;
}

CASE(same_page_faults) {
  shared = filled_heap(BIG, KEY(1));
  run_threads(read_everything);
}

// Each thread counts in its own word of every page of a small hot set, so any write that slips between a
// page's copy and its removal shows as a gap.
#define HOT (2 * UNIT)

static void* count_in_own_words(void* arg) {
  size_t id = (size_t)arg, page = PAGE;
  uint64_t rounds = 0;
  do {
    for (size_t at = 0; at < HOT; at += page) {
      volatile uint64_t* word = (uint64_t*)(shared + at) + id;
      uint64_t expected = word_at(at / 8 + id) + rounds, found = *word;
      if (found != expected) fail(HERE, "%ld writes were lost at offset %zu", (long)(expected - found), at);
      *word = expected + 1;
    }
    if (++rounds % 64 == 0) sched_yield();
  } while (!churned_enough());
  for (size_t at = 0; at < HOT; at += page) ((uint64_t*)(shared + at))[id] -= rounds;
  return NULL;
}

CASE(lost_writes_hot) {
  shared = filled_heap(BIG, KEY(0));
  churn_start();
  run_threads(count_in_own_words);
  churn_stop();
  CHECK(shared, BIG, KEY(0));
}

static void* write_own_stripes(void* arg) {
  for (int round = 1; round <= 2; round++) {
    for (size_t at = (size_t)arg * 64; at < BIG; at += THREADS * 64) {
      CHECK(shared + at, 64, KEY(round) + at);
      fill(shared + at, 64, KEY(round + 1) + at);
    }
  }
  return NULL;
}

CASE(lost_writes_sweep) {
  shared = filled_heap(BIG, KEY(1));
  run_threads(write_own_stripes);
  CHECK(shared, BIG, KEY(3));
}

// Even threads add what odd threads subtract, from opposite ends.
static void* add_or_subtract(void* arg) {
  bool subtract = (size_t)arg % 2;
  for (size_t i = 0; i < BIG; i += 512) {
    _Atomic uint64_t* word = (void*)(shared + (subtract ? BIG - 512 - i : i));
    if (subtract) {
      uint64_t seen = *word;
      while (!atomic_compare_exchange_weak(word, &seen, seen - 3));
    } else {
      atomic_fetch_add(word, 3);
    }
  }
  return NULL;
}

CASE(atomics) {
  shared = filled_heap(BIG, KEY(1));
  run_threads(add_or_subtract);
  CHECK(shared, BIG, KEY(1));
}

static void* check_and_free(void* arg) {
  char** blocks = (char**)shared;
  for (size_t i = (size_t)arg; i < BIG / 2048; i += THREADS) {
    CHECK(blocks[i], 2048, KEY(i));
    free(blocks[i]);
    blocks[i] = filled_heap(2048, KEY(i) + 8);
  }
  return NULL;
}

CASE(cross_thread_free) {
  static char* blocks[BIG / 2048];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled_heap(2048, KEY(i));
  shared = (char*)blocks;
  run_threads(check_and_free);
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK(blocks[i], 2048, KEY(i) + 8);
    free(blocks[i]);
  }
}

// Zeroed memory that shares its pages with nothing else, so it can go cold.
static void* lonely(void) {
  char* p = calloc(1, 4 * UNIT);
  REQUIRE(p);
  return p + 2 * UNIT;
}

static void go_cold(void) {
  char* p = filled_heap(BIG, KEY(9));
  CHECK(p, BIG, KEY(9));
  free(p);
}

static struct gate {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  size_t turn;
}* gate;

static void* wait_for_turn(void* turn) {
  REQUIRE(pthread_mutex_lock(&gate->lock) == 0);
  while (gate->turn != (size_t)turn) REQUIRE(pthread_cond_wait(&gate->changed, &gate->lock) == 0);
  gate->turn++;
  pthread_cond_broadcast(&gate->changed);
  REQUIRE(pthread_mutex_unlock(&gate->lock) == 0);
  return NULL;
}

CASE(mutex_condvar) {
  pthread_t threads[THREADS];
  gate = lonely();
  *gate = (struct gate){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
  for (size_t i = 0; i < THREADS; i++) threads[i] = start_thread(wait_for_turn, (void*)(i + 1));
  go_cold();
  wait_for_turn(0);
  for (size_t i = 0; i < THREADS; i++) join_thread(threads[i]);
  REQUIRE(gate->turn == THREADS + 1);
}

static long futex(void* word, int op, int value, void* word2, int value3) {
  return syscall(SYS_futex, word, op, value, NULL, word2, value3);
}

static int futex_flags;

static void* sleep_on_word(void* word) {
  REQUIRE(futex(word, FUTEX_WAIT | futex_flags, 7, NULL, 0) == 0);
  return NULL;
}

// The kernel is the first to touch the cold word, on both sides.
CASE(futex_wait_wake) {
  int* word = lonely();
  *word = 7;
  for (int private = 0; private < 2; private ++) {
    futex_flags = private ? FUTEX_PRIVATE_FLAG : 0;
    go_cold();
    pthread_t sleeper = start_thread(sleep_on_word, word);
    go_cold();
    long woken;
    while ((woken = futex(word, FUTEX_WAKE | futex_flags, 1, NULL, 0)) == 0) sched_yield();
    REQUIRE(woken == 1);
    join_thread(sleeper);
  }
}

CASE(futex_wake_op) {
  int* word = lonely();
  *word = 7;
  go_cold();
  int add_five = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 0);
  if (futex(word, FUTEX_WAKE_OP_PRIVATE, 1, word, add_five) != 0) {
    REQUIRE(errno == EFAULT && *word == 7);
    documented_limit("FUTEX_WAKE_OP");
  }
  REQUIRE(*word == 12);
}

CASE(futex_pi) {
  int* word = lonely();
  word[1] = 1;
  go_cold();
  if (futex(word, FUTEX_LOCK_PI_PRIVATE, 0, NULL, 0) != 0) {
    REQUIRE(errno == EFAULT && word[0] == 0 && word[1] == 1);
    documented_limit("FUTEX_LOCK_PI");
  }
  REQUIRE(*word == gettid());
  go_cold();
  if (futex(word, FUTEX_UNLOCK_PI_PRIVATE, 0, NULL, 0) != 0) {
    REQUIRE(errno == EFAULT && word[0] == gettid() && word[1] == 1);
    documented_limit("FUTEX_UNLOCK_PI");
  }
  REQUIRE(word[0] == 0 && word[1] == 1);
}

static void* lock_and_unlock(void* mutex) {
  REQUIRE((errno = pthread_mutex_lock(mutex)) == 0 && (errno = pthread_mutex_unlock(mutex)) == 0);
  return NULL;
}

// Under contention it is the kernel that writes the word of such a mutex.
CASE(priority_inheritance_mutex) {
  pthread_t waiters[THREADS];
  pthread_mutex_t* mutex = lonely();
  pthread_mutexattr_t attr;
  pthread_mutexattr_init(&attr);
  pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
  REQUIRE(pthread_mutex_init(mutex, &attr) == 0 && pthread_mutex_lock(mutex) == 0);
  for (size_t i = 0; i < THREADS; i++) {
    go_cold();
    waiters[i] = start_thread(lock_and_unlock, mutex);
  }
  go_cold();
  REQUIRE((errno = pthread_mutex_unlock(mutex)) == 0);
  for (size_t i = 0; i < THREADS; i++) join_thread(waiters[i]);
}

static void* die_holding(void* mutex) {
  REQUIRE(pthread_mutex_lock(mutex) == 0);
  go_cold();
  return NULL;
}

static pthread_mutex_t* make_robust(pthread_mutex_t* mutex) {
  pthread_mutexattr_t attr;
  pthread_mutexattr_init(&attr);
  pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
  REQUIRE(pthread_mutex_init(mutex, &attr) == 0);
  return mutex;
}

// The kernel marks the cold mutex while its owner is exiting.
static void check_owner_dies(pthread_mutex_t* mutex) {
  join_thread(start_thread(die_holding, mutex));
  REQUIRE((errno = pthread_mutex_trylock(mutex)) == EOWNERDEAD);
}

CASE(robust_mutex) { check_owner_dies(make_robust(lonely())); }

// It is laid out as a thread's stack, of which only a fork child uses enough to have it paged.
CASE(robust_mutex_on_a_stack_that_grows_after_fork) {
  go_cold();
  char* guard = (char*)inline_call(SYS_mmap, 0, PAGE + 4 * MIB, PROT_NONE, ANON, -1, 0);
  REQUIRE(mprotect(guard + PAGE, 4 * MIB, RW) == 0);
  pthread_mutex_t* mutex = make_robust((pthread_mutex_t*)(guard + 3 * MIB));
  pid_t child = must_fork();
  if (child == 0) {
    fill(guard + PAGE, 2 * MIB, KEY(2));
    push_out_some_of(guard + PAGE, 2 * MIB);
    CHECK(guard + PAGE, 2 * MIB, KEY(2));
    for (int rounds = 0; rounds < 3; rounds++) go_cold();
    require_resident(mutex, sizeof *mutex);
    check_owner_dies(mutex);
    _exit(0);
  }
  CHECK_EXIT(child);
}

#define STACK (8 * UNIT)

// Fills most of a stack, calls at_bottom(), and checks it on the way back.
static void descend(int depth, void (*at_bottom)(void)) {
  char frame[UNIT / 16];
  fill(frame, sizeof frame, KEY(depth));
  if (depth < 100)
    descend(depth + 1, at_bottom);
  else
    at_bottom();
  CHECK(frame, sizeof frame, KEY(depth));
}

static pthread_barrier_t barrier;

static void wait_twice(void) {
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
}

static void* use_stack(void* unused) {
  descend(0, wait_twice);
  return unused;
}

static void deep_threads(char* stacks) {
  pthread_t threads[BIG / STACK];
  pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1);
  for (size_t i = 0; i < COUNT(threads); i++) {
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    REQUIRE((stacks ? pthread_attr_setstack(&attr, stacks + i * STACK, STACK)
                    : pthread_attr_setstacksize(&attr, STACK)) == 0);
    REQUIRE(pthread_create(&threads[i], &attr, use_stack, NULL) == 0);
  }
  pthread_barrier_wait(&barrier);
  push_out();
  pthread_barrier_wait(&barrier);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

CASE(thread_stacks_default) { deep_threads(NULL); }
CASE(thread_stacks_heap) { deep_threads(filled_heap(BIG, KEY(1))); }
CASE(thread_stacks_mapped) { deep_threads(filled_map(BIG, KEY(1))); }

static ucontext_t scheduler, *running;
static size_t finished;

// Allocating here runs the allocator itself on a stack that can go cold.
static void allocate_and_yield(void) {
  char* p = filled_heap(UNIT, KEY(2));
  REQUIRE(swapcontext(running, &scheduler) == 0);
  CHECK(p, UNIT, KEY(2));
  free(p);
}

static void coroutine(void) {
  descend(0, allocate_and_yield);
  finished++;
}

CASE(coroutine_stacks) {
  size_t count = BIG / STACK;
  ucontext_t* contexts = lonely();
  for (running = contexts; running < contexts + count; running++) {
    REQUIRE(getcontext(running) == 0);
    running->uc_stack = (stack_t){.ss_sp = filled_heap(STACK, KEY(1)), .ss_size = STACK};
    running->uc_link = &scheduler;
    makecontext(running, coroutine, 0);
  }
  for (int pass = 0; pass < 2; pass++)
    for (running = contexts; running < contexts + count; running++)
      REQUIRE(swapcontext(&scheduler, running) == 0);
  REQUIRE(finished == count);
}

static void* read_until_cancelled(void* unused) {
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  for (;;) CHECK(shared, BIG, KEY(1));
  return unused;
}

CASE(cancel_while_faulting) {
  shared = filled_heap(BIG, KEY(1));
  for (int i = 0; i < 30; i++) {
    pthread_t reader = start_thread(read_until_cancelled, NULL);
    usleep(200 * i);
    REQUIRE(pthread_cancel(reader) == 0);
    join_thread(reader);
  }
  CHECK(shared, BIG, KEY(1));
}

// Allocation and mapping calls must not act on a pending cancellation.
static void* allocate_while_cancelled(void* result) {
  pthread_cancel(pthread_self());
  free(filled_heap(BIG, KEY(2)));
  REQUIRE(munmap(filled_map(BIG, KEY(2)), BIG) == 0);
  *(char**)result = filled_heap(BIG, KEY(1));
  return NULL;
}

CASE(cancel_pending) {
  char* p = NULL;
  join_thread(start_thread(allocate_while_cancelled, &p));
  REQUIRE(p);
  CHECK(p, BIG, KEY(1));
}
