// mprotect: a page keeps both its contents and its protection, wherever it is.
#include <setjmp.h>

#include "tests/semantics/harness.h"

static char* data;
static sigjmp_buf escape;
static char* volatile refused_at;

static void note_and_escape(int, siginfo_t* info, void*) {
  REQUIRE(info->si_code == SEGV_ACCERR);
  refused_at = info->si_addr;
  siglongjmp(escape, 1);
}

static bool is_refused(char* p, bool writing) {
  on_signal(SIGSEGV, note_and_escape, 0);
  if (sigsetjmp(escape, 1) != 0) {
    REQUIRE(refused_at == p);
    return true;
  }
  if (writing) *(volatile char*)p = 0;
  (void)*(volatile char*)p;
  return false;
}

// Some of the pages are cold when their protection changes, and the rest go cold afterwards.
static void protect_and_cool(char* p, int protection) {
  data = p;
  REQUIRE(mprotect(data, BIG, protection) == 0);
  push_out();
}

static void check_writable_again(void) {
  REQUIRE(mprotect(data, BIG, RW) == 0);
  CHECK(data, BIG, KEY(1));
  fill(data, BIG, KEY(2));
  CHECK(data, BIG, KEY(2));
}

static void stays_read_only(char* p) {
  protect_and_cool(p, PROT_READ);
  for (size_t at = 1; at < BIG; at += 4 * UNIT) REQUIRE(is_refused(data + at, true));
  CHECK(data, BIG, KEY(1));
  for (size_t at = 1; at < BIG; at += 4 * UNIT) REQUIRE(is_refused(data + at, true));
  check_writable_again();
}

CASE(read_only) { stays_read_only(filled_map(BIG, KEY(1))); }

CASE(read_only_heap) {
  char* p = aligned_alloc(PAGE, BIG);
  REQUIRE(p);
  fill(p, BIG, KEY(1));
  stays_read_only(p);
  free(p);
}

CASE(inaccessible) {
  protect_and_cool(filled_map(BIG, KEY(1)), PROT_NONE);
  for (size_t at = 1; at < BIG; at += 4 * UNIT) REQUIRE(is_refused(data + at, false));
  check_writable_again();
}

CASE(protected_in_system_calls) {
  int zero = open("/dev/zero", O_RDONLY), file = temp_file(0);
  protect_and_cool(filled_map(BIG, KEY(1)), PROT_READ);
  REQUIRE(read(zero, data, PAGE) < 0 && errno == EFAULT);
  REQUIRE(write(file, data + UNIT, UNIT) == UNIT);
  REQUIRE(syscall(SYS_mprotect, data, BIG, PROT_NONE) == 0);
  REQUIRE(write(file, data + 8 * UNIT, PAGE) < 0 && errno == EFAULT);
  REQUIRE(pkey_mprotect(data, BIG, RW, -1) == 0);
  REQUIRE(pread(file, data + UNIT, UNIT, 0) == UNIT);
  CHECK(data, BIG, KEY(1));
}

CASE(protected_across_fork) {
  protect_and_cool(filled_map(BIG, KEY(1)), PROT_NONE);
  pid_t child = must_fork();
  REQUIRE(is_refused(data + UNIT, false));
  check_writable_again();
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(protected_across_mremap) {
  char* target = mmap(NULL, BIG, PROT_NONE, ANON, -1, 0);
  protect_and_cool(filled_map(BIG, KEY(1)), PROT_READ);
  REQUIRE((data = mremap(data, BIG, BIG, MREMAP_MAYMOVE | MREMAP_FIXED, target)) == target);
  REQUIRE(is_refused(data + UNIT, true));
  check_writable_again();
}

CASE(discarded_while_protected) {
  protect_and_cool(filled_map(BIG, KEY(1)), PROT_NONE);
  REQUIRE(madvise(data, BIG / 2, MADV_DONTNEED) == 0 && mprotect(data, BIG, PROT_READ) == 0);
  CHECK_ZERO(data, BIG / 2);
  CHECK(data + BIG / 2, BIG / 2, KEY(1) + BIG / 2);
}

CASE(born_read_only) {
  REQUIRE((data = mmap(NULL, BIG, PROT_READ, ANON, -1, 0)) != MAP_FAILED);
  CHECK_ZERO(data, BIG);
  REQUIRE(is_refused(data, true) && mprotect(data, BIG, RW) == 0);
  fill(data, BIG, KEY(1));
  check_writable_again();
}

// Runs of pages cross many boundaries, and the pieces become one mapping again at the end.
CASE(guard_pages) {
  size_t stride = 13 * PAGE;
  data = filled_map(BIG, KEY(1));
  for (size_t at = 0; at < BIG; at += stride) REQUIRE(mprotect(data + at, PAGE, PROT_NONE) == 0);
  for (size_t at = 0; at + stride <= BIG; at += stride)
    CHECK(data + at + PAGE, stride - PAGE, KEY(1) + at + PAGE);
  REQUIRE(is_refused(data + stride, false));
  check_writable_again();
  REQUIRE((data = mremap(data, BIG, 2 * BIG, MREMAP_MAYMOVE)) != MAP_FAILED);
  CHECK(data, BIG, KEY(2));
}

// The kernel changes the part before a hole, and then fails.
CASE(mprotect_errors) {
  data = filled_map(BIG, KEY(1));
  REQUIRE(mprotect(data + 1, PAGE, PROT_NONE) < 0 && errno == EINVAL);
  REQUIRE(munmap(data + BIG - PAGE, PAGE) == 0);
  REQUIRE(mprotect(data, BIG, PROT_READ) < 0 && errno == ENOMEM);
  push_out();
  REQUIRE(is_refused(data, true));
  CHECK(data, BIG - PAGE, KEY(1));
}

#define CARD (8 * PAGE)

static atomic_size_t traps;

static void open_card(int, siginfo_t* info, void*) {
  size_t at = ((char*)info->si_addr - data) / CARD * CARD;
  REQUIRE(at < BIG && mprotect(data + at, CARD, RW) == 0);
  CHECK(data + at, CARD, KEY(1) + at);
  traps++;
}

// A garbage collector's barrier: exactly one trap for each card, whose handler looks at it.
static void use_barrier(int protection) {
  protect_and_cool(filled_map(BIG, KEY(1)), protection);
  on_signal(SIGSEGV, open_card, 0);
  for (size_t i = 0, cards = BIG / CARD; i < cards; i++) {
    size_t at = i * 7919 % cards * CARD;
    fill(data + at, CARD, KEY(2) + at);
  }
  REQUIRE(traps == BIG / CARD);
  CHECK(data, BIG, KEY(2));
}

CASE(write_barrier) { use_barrier(PROT_READ); }
CASE(read_barrier) { use_barrier(PROT_NONE); }

// Changes of protection race with whatever is moving pages in and out.
CASE(mprotect_under_churn) {
  static const int protections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_EXEC, RW | PROT_EXEC};
  static unsigned versions[256];
  size_t n = BIG / COUNT(versions);
  data = filled_map(BIG, KEY(0));
  churn_start();
  for (size_t round = 0; round < 512 || !churned_enough(); round++) {
    size_t i = mix(round) % COUNT(versions), at = i * n;
    REQUIRE(mprotect(data + at, n, RW) == 0);
    CHECK(data + at, n, KEY(versions[i]) + at);
    fill(data + at, n, KEY(++versions[i]) + at);
    REQUIRE(mprotect(data + at, n, protections[round % COUNT(protections)]) == 0);
  }
  churn_stop();
  REQUIRE(mprotect(data, BIG, PROT_READ) == 0);
  for (size_t i = 0; i < COUNT(versions); i++) CHECK(data + i * n, n, KEY(versions[i]) + i * n);
}
