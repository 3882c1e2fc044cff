// Memory that is mapped, changed or forked where no wrapper sees it. mapping.c has the plain inline calls.
#include <dlfcn.h>
#include <linux/io_uring.h>
#include <sys/prctl.h>

#include "tests/semantics/harness.h"

CASE(inline_mmap) {
  char* p = (char*)inline_call(SYS_mmap, 0, BIG, RW, ANON, -1, 0);
  fill(p, BIG, KEY(1));
  push_out();
  CHECK(p, BIG, KEY(1));
}

CASE(inline_map_fixed) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(inline_call(SYS_mmap, (long)p, BIG / 2, RW, ANON | MAP_FIXED, -1, 0) == (long)p);
  CHECK_ZERO(p, BIG / 2);
  CHECK(p + BIG / 2, BIG / 2, KEY(1) + BIG / 2);
  fill(p, BIG, KEY(2));
  pid_t child = must_fork();
  CHECK(p, BIG, KEY(2));
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

// The child may die, but not of a wrong byte.
CASE(fork_raw_syscall) {
  char* p = filled_map(BIG, KEY(1));
  long child = inline_call(SYS_clone, SIGCHLD, 0, 0, 0, 0, 0);
  CHECK(p, BIG, KEY(1));
  if (child == 0) _exit(0);
  int status;
  REQUIRE(waitpid(child, &status, 0) == child && (status == 0 || WIFSIGNALED(status)));
}

static void check_first_half_discarded(const char* p) {
  CHECK_ZERO(p, BIG / 2);
  CHECK(p + BIG / 2, BIG / 2, KEY(1) + BIG / 2);
}

CASE(madvise_of_libc_itself) {
  char* p = filled_map(BIG, KEY(1));
  int (*advise)(void*, size_t, int);
  REQUIRE((*(void**)& advise = dlsym(dlopen("libc.so.6", RTLD_NOW), "madvise")));
  REQUIRE(advise(p, BIG / 2, MADV_DONTNEED) == 0);
  check_first_half_discarded(p);
}

CASE(madvise_by_io_uring) {
  char* p = filled_map(BIG, KEY(1));
  struct io_uring_params params = {0};
  int ring = syscall(SYS_io_uring_setup, 1, &params);
  if (ring < 0) skip("io_uring is unavailable");
  char* queue = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe* entry = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQES);
  REQUIRE(queue != MAP_FAILED && entry != MAP_FAILED);
  *entry = (struct io_uring_sqe){
      .opcode = IORING_OP_MADVISE, .addr = (size_t)p, .len = BIG / 2, .fadvise_advice = MADV_DONTNEED};
  *(unsigned*)(queue + params.sq_off.tail) = 1;
  REQUIRE(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L) == 1);
  check_first_half_discarded(p);
}

CASE(static_array_of_a_plugin) {
  void* plugin = dlopen(beside_self("libstatic.so"), RTLD_NOW);
  char* array = plugin ? dlsym(plugin, "static_array") : NULL;
  REQUIRE(array);
  fill(array, BIG, KEY(1));
  push_out();
  CHECK(array, BIG, KEY(1));
}

CASE(program_break) {
  char* p = sbrk(0);
  for (size_t at = 0; at < BIG; at += 16 * PAGE) {
    REQUIRE(sbrk(16 * PAGE) == p + at);
    fill(p + at, 16 * PAGE, KEY(1) + at);
  }
  CHECK(p, BIG, KEY(1));
}

CASE(wipeonfork_then_grown) {
  char* p = filled_map(PAGE, KEY(1));
  REQUIRE(madvise(p, PAGE, MADV_WIPEONFORK) == 0 && (p = mremap(p, PAGE, BIG, MREMAP_MAYMOVE)) != MAP_FAILED);
  fill(p, BIG, KEY(1));
  pid_t child = must_fork();
  if (child == 0) {
    CHECK_ZERO(p, BIG);
    _exit(0);
  }
  CHECK_EXIT(child);
  CHECK(p, BIG, KEY(1));
}

// Each move is three events, and the target must not be taken for new memory between them.
CASE(inline_mremap_to_and_fro) {
  char *here = filled_map(BIG / 2, KEY(1)), *there = filled_map(BIG / 2, KEY(2));
  churn_start();
  for (int round = 0; round < 200; round++) {
    REQUIRE(inline_call(SYS_mremap, (long)here, BIG / 2, BIG / 2,
                        MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, (long)there, 0) == (long)there);
    char* emptied = here;
    here = there;
    there = emptied;
  }
  churn_stop();
  CHECK(here, BIG / 2, KEY(1));
}

static _Noreturn void* page_out_for_ever(void* p) {
  for (;;) madvise(p, UNIT, MADV_PAGEOUT);
}

// The drop that was meant for the old pages must not take the new ones unnoticed.
CASE(inline_mremap_onto_leaving_pages) {
  char *source = filled_map(UNIT, KEY(1)), *target = filled_map(UNIT, KEY(2));
  start_thread(page_out_for_ever, target);
  push_out_some_of(target, UNIT);
  CHECK(target, UNIT, KEY(2));
  for (int round = 3; round < 500; round++) {
    fill(source, UNIT, KEY(round));
    REQUIRE(inline_call(SYS_mremap, (long)source, UNIT, UNIT,
                        MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, (long)target, 0) == (long)target);
    CHECK(target, UNIT, KEY(round));
  }
}

// Each page is discarded alone, while its neighbours are on their way out.
CASE(single_pages_discarded_under_churn) {
  size_t pages = BIG / 4 / PAGE;
  char* p = filled_map(pages * PAGE, KEY(1));
  churn_start();
  while (!churned_enough()) {
    fill(p, pages * PAGE, KEY(1));
    for (size_t i = 0; i < 4 * pages; i++)
      REQUIRE(inline_call(SYS_madvise, (long)(p + mix(i) % (pages / 4) * 4 * PAGE), PAGE, MADV_DONTNEED, 0, 0,
                          0) == 0);
    for (size_t at = PAGE; at < pages * PAGE; at += 4 * PAGE) CHECK(p + at, 3 * PAGE, KEY(1) + at);
  }
  churn_stop();
}

static void fork_and_check(const char* p, size_t n, uint64_t key) {
  pid_t child = must_fork();
  CHECK(p, n, key);
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

static void fork_after_inline_wipeonfork(char* p) {
  REQUIRE(inline_call(SYS_madvise, (long)p, BIG / 2, MADV_WIPEONFORK, 0, 0, 0) == 0);
  pid_t child = must_fork();
  if (child == 0) {
    check_first_half_discarded(p);
    _exit(0);
  }
  CHECK_EXIT(child);
  CHECK(p, BIG, KEY(1));
}

// The middle of a mapping, so that it joins its neighbours again.
static void fork_after_advice_is_taken_back(char* p, int advice, int undoing) {
  REQUIRE(madvise(p + UNIT, BIG - 2 * UNIT, advice) == 0);
  REQUIRE(inline_call(SYS_madvise, (long)p + UNIT, BIG - 2 * UNIT, undoing, 0, 0, 0) == 0);
  for (int forks = 0; forks < 2; forks++) fork_and_check(p, BIG, KEY(1));
}

CASE(inline_wipeonfork) { fork_after_inline_wipeonfork(filled_map(BIG, KEY(1))); }
CASE(inline_keeponfork) {
  fork_after_advice_is_taken_back(filled_map(BIG, KEY(1)), MADV_WIPEONFORK, MADV_KEEPONFORK);
}
CASE(inline_dofork) { fork_after_advice_is_taken_back(filled_map(BIG, KEY(1)), MADV_DONTFORK, MADV_DOFORK); }

// No other process of an ordinary user can open such a child's files in /proc.
CASE(undumpable_with_inline_advice) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0);
  fork_after_advice_is_taken_back(p, MADV_WIPEONFORK, MADV_KEEPONFORK);
  fork_after_inline_wipeonfork(p);
}

CASE(advice_ends_with_its_mapping) {
  push_out();
  char* p = mmap(NULL, BIG, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(p != MAP_FAILED && madvise(p, BIG, MADV_DONTFORK) == 0);
  REQUIRE(inline_call(SYS_mmap, (long)p, BIG, RW, ANON | MAP_FIXED, -1, 0) == (long)p);
  fill(p, BIG, KEY(1));
  push_out_some_of(p, BIG);
  fork_and_check(p, BIG, KEY(1));
}

// The kernel reports no growth in place. Returns the growth, which nothing has touched.
static char* grow_second_half(char* p) {
  REQUIRE(munmap(p + BIG - UNIT, UNIT) == 0);
  REQUIRE(inline_call(SYS_mremap, (long)p + BIG / 2, BIG / 2 - UNIT, BIG / 2, 0, 0, 0) > 0);
  return p + BIG - UNIT;
}

static void fork_and_check_growth(const char* growth) {
  pid_t child = must_fork();
  CHECK_ZERO(growth, UNIT);
  CHECK(growth - BIG / 2, BIG / 2, KEY(1) + BIG / 2 - UNIT);
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(inline_growth_beside_advice) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(madvise(p, PAGE, MADV_DONTFORK) == 0);
  fork_and_check_growth(grow_second_half(p));
}

CASE(inline_growth_split_off) {
  char* growth = grow_second_half(filled_map(BIG, KEY(1)));
  REQUIRE(mprotect(growth, UNIT, PROT_READ) == 0);
  fork_and_check_growth(growth);
}

static atomic_size_t discarded_bytes;

static void* discard_first_half(void* p) {
  for (size_t step = BIG / 512; discarded_bytes < BIG / 2; discarded_bytes += step) {
    REQUIRE(inline_call(SYS_madvise, (long)p + discarded_bytes, step, MADV_DONTNEED, 0, 0, 0) == 0);
    usleep(mix(discarded_bytes) % 10000);
  }
  return NULL;
}

// A child must not find in a page what was discarded before it was forked.
CASE(inline_discard_during_fork) {
  char* p = filled_map(BIG, KEY(1));
  pthread_t thread = start_thread(discard_first_half, p);
  while (discarded_bytes < BIG / 2) {
    pid_t child = must_fork();
    if (child == 0) {
      CHECK_ZERO(p + discarded_bytes - (discarded_bytes ? PAGE : 0), discarded_bytes ? PAGE : 0);
      _exit(0);
    }
    CHECK_EXIT(child);
  }
  join_thread(thread);
  check_first_half_discarded(p);
}
