// mlock and its kin. The kernel sends no event for any of them, and a locked mapping grows in its own way.
#include "tests/semantics/harness.h"

#define HEAD (8 * UNIT + 3 * PAGE)

static void require_locked(long result) {
  REQUIRE(result == 0 || geteuid() != 0);
  if (result != 0) skip("RLIMIT_MEMLOCK is too low");
}

static void lock_all(int flags) {
  if (geteuid() != 0) skip("locking everything needs privilege");
  if (mlockall(flags) != 0) skip("mlockall was refused");
}

static bool is_locked(char* p, size_t n) { return msync(p, n, MS_INVALIDATE) < 0 && errno == EBUSY; }

CASE(mlock) {
  size_t n = 4 * UNIT;
  char* p = filled_map(BIG, KEY(1));
  require_locked(mlock(p + HEAD, n));
  push_out();
  require_resident(p + HEAD, n);
  REQUIRE(madvise(p + HEAD, n, MADV_DONTNEED) < 0 && errno == EINVAL);
  CHECK(p, BIG, KEY(1));
  REQUIRE(munlock(p + HEAD, n) == 0);
  CHECK(p, BIG, KEY(1));
}

CASE(mlockall) {
  char* before = filled_heap(BIG / 2, KEY(1));
  lock_all(MCL_CURRENT | MCL_FUTURE);
  char* after = filled_map(BIG / 2, KEY(2));
  CHECK(before, BIG / 2, KEY(1));
  require_resident(after, BIG / 2);
  REQUIRE(munlockall() == 0);
  push_out();
  CHECK(before, BIG / 2, KEY(1));
  CHECK(after, BIG / 2, KEY(2));
}

// These check nothing else, so that it is this memory that must be seen to leave.
static void check_free_to_leave(char* p, size_t n) {
  fill(p, n, KEY(1));
  push_out_some_of(p, n);
  CHECK(p, n, KEY(1));
}

static char* inline_map(size_t n) { return (char*)inline_call(SYS_mmap, 0, n, RW, ANON, -1, 0); }

CASE(inline_munlock) {
  push_out();
  char* p = filled_map(4 * UNIT, KEY(2));
  require_locked(mlock(p, 4 * UNIT));
  push_out();
  REQUIRE(inline_call(SYS_munlock, (long)p, 4 * UNIT, 0, 0, 0, 0) == 0);
  check_free_to_leave(p, 4 * UNIT);
}

CASE(inline_munlockall) {
  push_out();
  lock_all(MCL_FUTURE);
  REQUIRE(inline_call(SYS_munlockall, 0, 0, 0, 0, 0, 0) == 0);
  check_free_to_leave(filled_map(BIG, KEY(2)), BIG);
}

CASE(mapped_after_mlockall) {
  push_out();
  lock_all(MCL_CURRENT | MCL_ONFAULT);
  check_free_to_leave(inline_map(BIG), BIG);
}

CASE(mapped_under_inline_mlockall) {
  push_out();
  if (geteuid() != 0) skip("locking everything needs privilege");
  REQUIRE(inline_call(SYS_mlockall, MCL_FUTURE, 0, 0, 0, 0, 0) == 0);
  char* p = mmap(NULL, 16 * UNIT, RW, ANON, -1, 0);
  REQUIRE(p != MAP_FAILED && munlockall() == 0);
  check_free_to_leave(p, 16 * UNIT);
}

// Only the kernel knows that the second is locked.
CASE(mapped_inline_under_mlockall) {
  push_out();
  lock_all(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
  fill(inline_map(2 * MIB), 2 * MIB, KEY(1));
  usleep(200000);
  char* p = inline_map(BIG / 2);
  fill(p, BIG / 2, KEY(2));
  usleep(200000);
  require_resident(p, BIG / 2);
  REQUIRE(munlockall() == 0);
  check_free_to_leave(p, BIG / 2);
}

static long libc_remap(char* p, size_t n, size_t grown) { return (long)mremap(p, n, grown, MREMAP_MAYMOVE); }

static long inline_remap(char* p, size_t n, size_t grown) {
  return inline_call(SYS_mremap, (long)p, n, grown, MREMAP_MAYMOVE, 0, 0);
}

// The rest of the mapping is in the way, so that it moves. Then it grows again, which only one mapping can.
static void grow_locked(bool locks_inline, long (*remap)(char*, size_t, size_t)) {
  char* p = filled_map(BIG, KEY(1));
  require_locked(locks_inline ? inline_call(SYS_mlock, (long)p, UNIT, 0, 0, 0, 0) : mlock(p, UNIT));
  char* moved = p;
  for (size_t n = UNIT; n < 4 * UNIT; n += UNIT) {
    const long result = remap(moved, n, n + UNIT);
    REQUIRE(result > 0 && (moved = (char*)result) != p && is_locked(moved + n, UNIT));
    CHECK_ZERO(moved + n, UNIT);
    fill(moved + n, UNIT, KEY(1) + n);
  }
  push_out();
  require_resident(moved, 4 * UNIT);
  pid_t child = must_fork();
  REQUIRE(munlock(moved, 4 * UNIT) == 0);
  push_out();
  CHECK(moved, 4 * UNIT, KEY(1));
  CHECK(p + UNIT, BIG - UNIT, KEY(1) + UNIT);
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(locked_then_grown) { grow_locked(false, libc_remap); }
CASE(locked_inline_then_grown) { grow_locked(true, libc_remap); }
CASE(locked_then_grown_inline) { grow_locked(false, inline_remap); }

// The kernel fills the growth inside the call, which takes more room than is kept free.
static void grow_locked_in_place(bool locks_inline) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(munmap(p + PAGE, 7 * UNIT) == 0);
  require_locked(locks_inline ? inline_call(SYS_mlock, (long)p, PAGE, 0, 0, 0, 0) : mlock(p, PAGE));
  CHECK(p + 8 * UNIT, BIG - 8 * UNIT, KEY(1) + 8 * UNIT);
  REQUIRE(mremap(p, PAGE, 7 * UNIT, 0) == p);
  require_resident(p, 7 * UNIT);
  CHECK(p, PAGE, KEY(1));
  CHECK_ZERO(p + PAGE, 7 * UNIT - PAGE);
}

CASE(locked_then_grown_in_place) { grow_locked_in_place(false); }
CASE(locked_inline_then_grown_in_place) { grow_locked_in_place(true); }

// It could have grown where it is.
CASE(locked_then_grown_over_another) {
  char* p = filled_map(BIG, KEY(1));
  char* target = p + 8 * UNIT;
  REQUIRE(munmap(p + UNIT, UNIT) == 0);
  require_locked(mlock(p, UNIT));
  REQUIRE(mremap(p, UNIT, 2 * UNIT, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  REQUIRE(is_locked(target, PAGE) && is_locked(target + UNIT, PAGE));
  for (size_t at = 0; at < 2 * UNIT; at += UNIT)
    REQUIRE(msync(p + at, PAGE, MS_ASYNC) < 0 && errno == ENOMEM);
  CHECK(target, UNIT, KEY(1));
  CHECK_ZERO(target + UNIT, UNIT);
  CHECK(p + 10 * UNIT, BIG - 10 * UNIT, KEY(1) + 10 * UNIT);
}

// A lock on a part makes it several mappings, which the kernel does not grow as one.
CASE(partly_locked_then_grown) {
  char* p = filled_map(BIG, KEY(1));
  require_locked(mlock(p, PAGE));
  require_locked(mlock(p + BIG - PAGE, PAGE));
  REQUIRE(mremap(p, BIG, 2 * BIG, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
  REQUIRE(is_locked(p, PAGE) && !is_locked(p + PAGE, BIG - 2 * PAGE));
  CHECK(p, BIG, KEY(1));
}

CASE(partly_locked_then_reallocated) {
  char* p = filled_heap(BIG, KEY(1));
  require_locked(mlock(p + BIG / 2, 1));
  REQUIRE((p = realloc(p, 2 * BIG)));
  REQUIRE(!is_locked(p + BIG + -(uintptr_t)p % PAGE, PAGE));
  CHECK(p, BIG, KEY(1));
}

CASE(grown_past_the_limit_on_locks) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4 * PAGE, 4 * PAGE}) == 0);
  if (geteuid() == 0 && setuid(65534) != 0) skip("changing user needs privilege");
  require_locked(mlock(p, PAGE));
  REQUIRE(mremap(p, PAGE, 16 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EAGAIN && is_locked(p, PAGE));
  CHECK(p, BIG, KEY(1));
}
