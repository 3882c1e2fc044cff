// Very many mappings, very large ones, and very little room for them.
#include <sys/sysinfo.h>

#include "tests/semantics/harness.h"

// The kernel allows only 65,530 mappings, so this works only while it can merge neighbours.
CASE(hundred_thousand_mappings) {
  static char* maps[100000 / (MIB / UNIT)];
  size_t size = MIB / 4;
  for (size_t i = 0; i < COUNT(maps); i++) {
    REQUIRE((maps[i] = mmap(NULL, size, RW, ANON | MAP_NORESERVE, -1, 0)) != MAP_FAILED);
    if (i % 4 == 0) fill(maps[i], PAGE, KEY(i));
  }
  for (size_t i = 0; i < COUNT(maps); i++) {
    if (i % 4 == 0) CHECK(maps[i], PAGE, KEY(i));
    REQUIRE(munmap(maps[i], size) == 0);
  }
}

static size_t four_times_ram(void) {
  struct sysinfo info;
  REQUIRE(sysinfo(&info) == 0);
  return 4 * (info.totalram * info.mem_unit / MIB) * MIB;
}

// These are the only cases that ask more of farheap than of the kernel, which refuses to commit so much.
static bool is_preloaded(void) {
  const char* libraries = getenv("LD_PRELOAD");
  return libraries && strstr(libraries, "farheap");
}
static int overcommit_flag(void) { return is_preloaded() ? 0 : MAP_NORESERVE; }

enum { kIslands = 1024 };
#define ISLAND (BIG / kIslands)

static void check_islands(const char* p, size_t stride) {
  for (size_t i = 0; i < kIslands; i++) {
    CHECK(p + i * stride, ISLAND, KEY(i));
    CHECK_ZERO(p + i * stride + stride / 2, PAGE);
  }
}

static void write_sparsely_and_fork(char* p, size_t size) {
  size_t stride = size / kIslands;
  for (size_t i = 0; i < kIslands; i++) fill(p + i * stride, ISLAND, KEY(i));
  pid_t child = must_fork();
  check_islands(p, stride);
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(mmap_four_times_ram) {
  size_t size = four_times_ram();
  char* p = mmap(NULL, size, RW, ANON | overcommit_flag(), -1, 0);
  REQUIRE(p != MAP_FAILED);
  write_sparsely_and_fork(p, size);
  REQUIRE(munmap(p, size) == 0);
}

CASE(commit_four_times_ram) {
  size_t size = four_times_ram();
  char* p = mmap(NULL, size, PROT_NONE, ANON | overcommit_flag(), -1, 0);
  REQUIRE(p != MAP_FAILED && mprotect(p, size, RW) == 0);
  write_sparsely_and_fork(p, size);
}

CASE(malloc_four_times_ram) {
  if (!is_preloaded()) skip("libc's allocator cannot exceed the host's memory");
  size_t size = four_times_ram();
  void* volatile unused = malloc(size);
  REQUIRE(unused);
  free(unused);
  char* p = calloc(1, size);
  REQUIRE(p);
  write_sparsely_and_fork(p, size);
  free(p);
}

#define ADDRESS_LIMIT (2 * BIG + 256 * MIB)

static void limit_address_space(void) {
  REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){ADDRESS_LIMIT, ADDRESS_LIMIT}) == 0);
}

ROLE(within_address_limit) {
  char* p = filled_heap(BIG, KEY(1));
  void* volatile too_much = malloc(ADDRESS_LIMIT);
  REQUIRE(!too_much && mmap(NULL, ADDRESS_LIMIT, RW, ANON, -1, 0) == MAP_FAILED && errno == ENOMEM);
  pid_t child = must_fork();
  push_out();
  CHECK(p, BIG, KEY(1));
  if (child == 0) _exit(0);
  CHECK_EXIT(child);
}

CASE(ulimit_v) {
  limit_address_space();
  CHECK_EXIT(start_role("--within_address_limit", STDIN_FILENO, STDOUT_FILENO));
}

CASE(ulimit_v_while_running) {
  limit_address_space();
  role_within_address_limit();
}

// Cold pages must still come back when the program has taken the last of the address space.
CASE(ulimit_v_exhausted) {
  limit_address_space();
  char* p = filled_heap(BIG, KEY(1));
  for (size_t size = 64 * MIB; size >= PAGE;)
    if (mmap(NULL, size, PROT_NONE, ANON, -1, 0) == MAP_FAILED) size /= 2;
  CHECK(p, BIG, KEY(1));
  fill(p, BIG, KEY(2));
  CHECK(p, BIG, KEY(2));
}
