// Anonymous mappings: mmap, munmap, mremap and madvise.
#include "tests/semantics/harness.h"

// The middle part starts and ends off every large power-of-two boundary.
#define HEAD (8 * UNIT + 3 * PAGE)
#define MIDDLE (40 * UNIT + 2 * PAGE)
#define TAIL_AT (HEAD + MIDDLE)
#define CHECK_ENDS(p, key) (CHECK(p, HEAD, key), CHECK((p) + TAIL_AT, BIG - TAIL_AT, (key) + TAIL_AT))

// The middle must read as zeros and be usable, and the ends be untouched.
static void check_fresh_middle(char* p) {
  CHECK_ENDS(p, KEY(1));
  CHECK_ZERO(p + HEAD, MIDDLE);
  fill(p + HEAD, MIDDLE, KEY(2));
  CHECK_ENDS(p, KEY(1));
  CHECK(p + HEAD, MIDDLE, KEY(2));
}

static bool is_unmapped(void* p) {
  unsigned char resident;
  return mincore(p, PAGE, &resident) < 0 && errno == ENOMEM;
}

CASE(mmap_anonymous) {
  static const int flags[] = {0, MAP_POPULATE, MAP_NORESERVE, MAP_STACK};
  for (size_t i = 0; i < COUNT(flags); i++) {
    char* p = mmap(NULL, BIG - 1, RW, ANON | flags[i], -1, 0);
    REQUIRE(p != MAP_FAILED);
    CHECK_ZERO(p, BIG);
    fill(p, BIG, KEY(i));
    CHECK(p, BIG, KEY(i));
    REQUIRE(munmap(p, BIG - 1) == 0);
  }
}

CASE(mmap_aliases) {
  char* by_alias = mmap64(NULL, BIG / 2, RW, ANON, -1, 0);
  char* by_syscall = (char*)syscall(SYS_mmap, NULL, BIG / 2, RW, ANON, -1, 0L);
  REQUIRE(by_alias != MAP_FAILED && by_syscall != MAP_FAILED);
  fill(by_alias, BIG / 2, KEY(1));
  fill(by_syscall, BIG / 2, KEY(2));
  CHECK(by_alias, BIG / 2, KEY(1));
  CHECK(by_syscall, BIG / 2, KEY(2));
}

CASE(mmap_many_small) {
  static char* maps[BIG / 16384];
  size_t size = BIG / COUNT(maps);
  for (size_t i = 0; i < COUNT(maps); i++) maps[i] = filled_map(size, KEY(i));
  for (size_t i = 0; i < COUNT(maps); i += 2) REQUIRE(munmap(maps[i], size) == 0);
  for (size_t i = 0; i < COUNT(maps); i += 2) {
    REQUIRE((maps[i] = mmap(NULL, size, RW, ANON, -1, 0)) != MAP_FAILED);
    CHECK_ZERO(maps[i], size);
    fill(maps[i], size, KEY(i));
  }
  push_out();
  for (size_t i = 0; i < COUNT(maps); i++) CHECK(maps[i], size, KEY(i));
}

CASE(mmap_errors) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(mmap(NULL, 0, RW, ANON, -1, 0) == MAP_FAILED && errno == EINVAL);
  REQUIRE(mmap(NULL, 1UL << 60, RW, ANON, -1, 0) == MAP_FAILED && errno == ENOMEM);
  REQUIRE(mmap(p + 1, UNIT, RW, ANON | MAP_FIXED, -1, 0) == MAP_FAILED && errno == EINVAL);
  REQUIRE(mmap(p, UNIT, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED && errno == EEXIST);
  REQUIRE(mmap(p, UNIT, RW, MAP_PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED && errno == EBADF);
  REQUIRE(munmap(p + 1, UNIT) < 0 && errno == EINVAL);
  REQUIRE(madvise(p + 1, UNIT, MADV_DONTNEED) < 0 && errno == EINVAL);
  REQUIRE(mremap(p, UNIT, 2 * UNIT, 0) == MAP_FAILED && errno == ENOMEM);
  CHECK(p, BIG, KEY(1));
}

static void unmap_and_replace_middle(bool raw) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE((raw ? inline_call(SYS_munmap, (long)(p + HEAD), MIDDLE, 0, 0, 0, 0) : munmap(p + HEAD, MIDDLE)) ==
          0);
  REQUIRE(is_unmapped(p + HEAD) && is_unmapped(p + TAIL_AT - PAGE));
  REQUIRE(mmap(p + HEAD, MIDDLE, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0) == p + HEAD);
  check_fresh_middle(p);
}

CASE(munmap_partial) { unmap_and_replace_middle(false); }
CASE(munmap_raw_syscall) { unmap_and_replace_middle(true); }

CASE(map_fixed) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(mmap(p + HEAD, MIDDLE, RW, ANON | MAP_FIXED, -1, 0) == p + HEAD);
  check_fresh_middle(p);
}

CASE(map_fixed_file) {
  int fd = temp_file(0);
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(ftruncate(fd, MIDDLE) == 0);
  REQUIRE(mmap(p + HEAD, MIDDLE, RW, MAP_SHARED | MAP_FIXED, fd, 0) == p + HEAD);
  check_fresh_middle(p);
  REQUIRE(pread(fd, p, HEAD, 0) == (ssize_t)HEAD);
  CHECK(p, HEAD, KEY(2));
}

CASE(map_shared_anonymous) {
  char* p = mmap(NULL, BIG, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(p != MAP_FAILED);
  fill(p, BIG, KEY(1));
  char* beside = filled_map(BIG, KEY(3));
  pid_t child = must_fork();
  if (child == 0) {
    CHECK(p, BIG, KEY(1));
    fill(p, BIG, KEY(2));
    _exit(0);
  }
  CHECK_EXIT(child);
  CHECK(beside, BIG, KEY(3));
  CHECK(p, BIG, KEY(2));
}

// How language runtimes manage a heap: reserve, commit, decommit, recommit.
CASE(reserve_commit) {
  size_t stride = 1024 * UNIT, parts = 64, part = BIG / parts;
  char* p = mmap(NULL, parts * stride, PROT_NONE, ANON | MAP_NORESERVE, -1, 0);
  REQUIRE(p != MAP_FAILED);
  for (size_t i = 0; i < parts; i++) {
    REQUIRE(mprotect(p + i * stride, part, RW) == 0);
    fill(p + i * stride, part, KEY(i));
  }
  for (size_t i = 0; i < parts; i += 2) {
    char* at = p + i * stride;
    REQUIRE(mmap(at, part, PROT_NONE, ANON | MAP_FIXED | MAP_NORESERVE, -1, 0) == at);
    REQUIRE(mprotect(at, part, RW) == 0);
  }
  for (size_t i = 0; i < parts; i += 2) {
    CHECK_ZERO(p + i * stride, part);
    CHECK(p + (i + 1) * stride, part, KEY(i + 1));
  }
  REQUIRE(munmap(p, parts * stride) == 0);
}

CASE(mremap_grow) {
  char* p = filled_map(UNIT, KEY(1));
  for (size_t size = UNIT; size < BIG; size *= 2) {
    REQUIRE((p = mremap(p, size, 2 * size, MREMAP_MAYMOVE)) != MAP_FAILED);
    CHECK_ZERO(p + size, size);
    fill(p + size, size, KEY(1) + size);
  }
  CHECK(p, BIG, KEY(1));
}

CASE(mremap_shrink_regrow) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(mremap(p, BIG, HEAD, 0) == p && is_unmapped(p + HEAD));
  REQUIRE((p = mremap(p, HEAD, BIG, MREMAP_MAYMOVE)) != MAP_FAILED);
  CHECK(p, HEAD, KEY(1));
  CHECK_ZERO(p + HEAD, BIG - HEAD);
}

static void move_over_other_mapping(bool raw) {
  int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
  char *source = filled_map(MIDDLE, KEY(2)), *p = filled_map(BIG, KEY(1));
  char* moved = raw ? (char*)inline_call(SYS_mremap, (long)source, MIDDLE, MIDDLE, flags, (long)(p + HEAD), 0)
                    : mremap(source, MIDDLE, MIDDLE, flags, p + HEAD);
  REQUIRE(moved == p + HEAD && is_unmapped(source));
  CHECK(moved, MIDDLE, KEY(2));
  CHECK_ENDS(p, KEY(1));
  CHECK(moved, MIDDLE, KEY(2));
}

CASE(mremap_move) { move_over_other_mapping(false); }
CASE(mremap_raw_syscall) { move_over_other_mapping(true); }

CASE(mremap_dontunmap) {
  char* p = filled_map(BIG, KEY(1));
  char* moved = mremap(p + HEAD, MIDDLE, MIDDLE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
  if (moved == MAP_FAILED && errno == EINVAL) skip("MREMAP_DONTUNMAP is unavailable");
  REQUIRE(moved != MAP_FAILED);
  check_fresh_middle(p);
  CHECK(moved, MIDDLE, KEY(1) + HEAD);
}

static void discard_middle(char* p, bool raw) {
  REQUIRE((raw ? inline_call(SYS_madvise, (long)(p + HEAD), MIDDLE, MADV_DONTNEED, 0, 0, 0)
               : madvise(p + HEAD, MIDDLE, MADV_DONTNEED)) == 0);
  check_fresh_middle(p);
}

CASE(dontneed) { discard_middle(filled_map(BIG, KEY(1)), false); }
CASE(dontneed_raw_syscall) { discard_middle(filled_map(BIG, KEY(1)), true); }

CASE(dontneed_heap) {
  void* p;
  REQUIRE(posix_memalign(&p, PAGE, BIG) == 0);
  fill(p, BIG, KEY(1));
  discard_middle(p, false);
}

static void* discard_repeatedly(void* region) {
  char* p = region;
  size_t n = UNIT / 4;
  for (size_t i = 0; i < 512 || !churned_enough(); i++) {
    char* at = p + mix(i) % (BIG / 2 / n) * n;
    REQUIRE(madvise(at, n, MADV_DONTNEED) == 0);
    CHECK_ZERO(at, n);
    fill(at, n, KEY(1) + (at - p));
  }
  CHECK(p, BIG / 2, KEY(1));
  return NULL;
}

// Discards race with whatever is moving pages in and out.
CASE(dontneed_under_churn) {
  char* mine = filled_map(BIG / 2, KEY(1));
  pthread_t other = start_thread(discard_repeatedly, filled_map(BIG / 2, KEY(1)));
  churn_start();
  discard_repeatedly(mine);
  join_thread(other);
  churn_stop();
}

// A freed page holds its old data or zeros; once written, it stays as it is.
CASE(madv_free) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(madvise(p, BIG, MADV_FREE) == 0);
  for (size_t at = 0; at < BIG; at += PAGE) {
    *(volatile char*)(p + at) = 1;
    uint64_t word;
    memcpy(&word, p + at + 8, 8);
    if (word)
      CHECK(p + at + 1, PAGE - 1, KEY(1) + at + 1);
    else
      CHECK_ZERO(p + at + 1, PAGE - 1);
    fill(p + at, PAGE, KEY(2) + at);
  }
  CHECK(p, BIG, KEY(2));
}

static void fork_with_advice(int advice) {
  char* p = filled_map(BIG, KEY(1));
  REQUIRE(madvise(p + HEAD, MIDDLE, advice) == 0);
  pid_t child = must_fork();
  if (child == 0) {
    if (advice == MADV_DONTFORK)
      REQUIRE(mmap(p + HEAD, MIDDLE, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0) == p + HEAD);
    check_fresh_middle(p);
    _exit(0);
  }
  CHECK_EXIT(child);
  CHECK(p, BIG, KEY(1));
}

CASE(wipeonfork) { fork_with_advice(MADV_WIPEONFORK); }
CASE(dontfork) { fork_with_advice(MADV_DONTFORK); }

CASE(hugepage) {
  enum { COLLAPSE = 25 };  // MADV_COLLAPSE, missing from older headers
  char* p = mmap(NULL, BIG, RW, ANON, -1, 0);
  REQUIRE(p != MAP_FAILED);
  if (madvise(p, BIG, MADV_HUGEPAGE) != 0) skip("transparent huge pages are unavailable");
  fill(p, BIG, KEY(1));
  for (size_t at = 0; at < BIG; at += 2 * UNIT) CHECK(p + at, PAGE, KEY(1) + at);
  madvise(p, BIG, COLLAPSE);  // may fail, but must not zero-fill the gaps
  CHECK(p, BIG, KEY(1));
  discard_middle(p, false);
}

// Advice that may be refused, but never changes the contents.
CASE(harmless_advice) {
  static const int advice[] = {MADV_WILLNEED,       MADV_COLD,     MADV_PAGEOUT, MADV_POPULATE_READ,
                               MADV_POPULATE_WRITE, MADV_DONTDUMP, MADV_RANDOM,  MADV_NOHUGEPAGE};
  char* p = filled_map(BIG, KEY(1));
  for (size_t i = 0; i < COUNT(advice); i++)
    REQUIRE(madvise(p + i * 8 * UNIT, 16 * UNIT, advice[i]) == 0 || errno == EINVAL);
  CHECK(p, BIG, KEY(1));
}

#define CODE_BYTES 8

// Writes a function that returns value.
static void emit(char* at, uint16_t value) {
#if defined(__x86_64__)
  unsigned char code[CODE_BYTES] = {0xb8, value & 0xff, value >> 8, 0, 0, 0xc3};  // mov; ret
#elif defined(__aarch64__)
  uint32_t code[] = {0x52800000 | value << 5, 0xd65f03c0};  // movz; ret
#else
  char code[CODE_BYTES];
  skip("no code generator for this architecture");
#endif
  memcpy(at, code, CODE_BYTES);
  __builtin___clear_cache(at, at + CODE_BYTES);
}

static void run_generated_code(int writing, int running) {
  char* p = mmap(NULL, BIG, writing, ANON, -1, 0);
  if (p == MAP_FAILED) skip("executable memory is unavailable");
  for (size_t at = 0; at < BIG; at += PAGE) {
    fill(p + at, PAGE, KEY(1) + at);
    emit(p + at, at / PAGE);
  }
  REQUIRE(mprotect(p, BIG, running) == 0);
  for (size_t at = 0; at < BIG; at += PAGE) {
    REQUIRE(((int (*)(void))(p + at))() == (uint16_t)(at / PAGE));
    CHECK(p + at + CODE_BYTES, PAGE - CODE_BYTES, KEY(1) + at + CODE_BYTES);
  }
}

CASE(jit_rwx) { run_generated_code(RW | PROT_EXEC, RW | PROT_EXEC); }
CASE(jit_write_then_exec) { run_generated_code(RW, PROT_READ | PROT_EXEC); }
