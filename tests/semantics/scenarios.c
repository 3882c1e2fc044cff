// Roles for tests that judge a run from outside, by its report, its peak memory or its node.
#include <dirent.h>

#include "tests/semantics/harness.h"

// Lets the test look: prints a line, and goes on when it gets a byte or the end of input.
static void checkpoint(void) {
  char byte;
  REQUIRE(dprintf(STDOUT_FILENO, "checkpoint\n") > 0 && read(STDIN_FILENO, &byte, 1) >= 0);
}

// The next four read back only their first unit, so almost nothing need be fetched.
ROLE(only_realloc) {
  char* p = filled_heap(BIG, KEY(1));
  for (size_t size = 2 * BIG; size <= 16 * BIG; size *= 2) REQUIRE((p = realloc(p, size)));
  CHECK(p, UNIT, KEY(1));
}

ROLE(only_mremap) {
  char *p = filled_map(BIG, KEY(1)), *target = mmap(NULL, 2 * BIG, PROT_NONE, ANON, -1, 0);
  REQUIRE(mremap(p, BIG, 2 * BIG, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  CHECK(target, UNIT, KEY(1));
}

ROLE(only_fork) {
  char* p = filled_heap(BIG, KEY(1));
  pid_t child = must_fork();
  CHECK(p, UNIT, KEY(1));
  if (child != 0) CHECK_EXIT(child);
}

ROLE(only_spawn) {
  char* p = filled_heap(BIG, KEY(1));
  for (int i = 0; i < 20; i++) REQUIRE(system("true") == 0);
  CHECK(p, UNIT, KEY(1));
}

ROLE(write_zeros) {
  char* p = mmap(NULL, BIG, RW, ANON, -1, 0);
  REQUIRE(p != MAP_FAILED);
  memset(p, 0, BIG);
  CHECK_ZERO(p, BIG);
}

ROLE(read_four_times) {
  char* p = filled_heap(BIG, KEY(1));
  for (int i = 0; i < 4; i++) CHECK(p, BIG, KEY(1));
}

ROLE(fill_then_free) {
  char* p = filled_heap(BIG, KEY(1));
  checkpoint();
  CHECK(p, UNIT, KEY(1));
  free(p);
  checkpoint();
}

ROLE(fill_read_only) {
  syscall(SYS_io_uring_setup, 1, (char[120]){0});  // Where there is one, it must not hold them back.
  for (int i = 0; i < 32; i++)
    REQUIRE(mprotect(filled_map(4 * UNIT, KEY(i)), 4 * UNIT, i % 2 ? PROT_READ : PROT_NONE) == 0);
}

ROLE(fill_shared_memory) {
  char* data = mmap(NULL, BIG, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(data != MAP_FAILED);
  fill(data, BIG, KEY(1));
  push_out();
  checkpoint();
  CHECK(data, BIG, KEY(1));
}

// Each round overwrites a different tenth, scattered so that no slab empties by itself.
ROLE(fork_hundred_times) {
  size_t piece = 16 * PAGE;
  char* p = filled_heap(BIG, KEY(0));
  for (size_t round = 0; round < 100; round++) {
    pid_t child = must_fork();
    if (child == 0) _exit(0);
    CHECK_EXIT(child);
    for (size_t at = round % 10 * piece; at < BIG; at += 10 * piece)
      fill(p + at, piece, KEY(1 + round / 10) + at);
  }
  checkpoint();
  CHECK(p, BIG, KEY(10));
}

static int count_entries(const char* path) {
  int count = 0;
  DIR* directory = opendir(path);
  REQUIRE(directory);
  for (struct dirent* entry; (entry = readdir(directory));) count += entry->d_name[0] != '.';
  closedir(directory);
  return count;
}

ROLE(stay_small) {
  CHECK(filled_heap(2 * UNIT, KEY(1)), 2 * UNIT, KEY(1));
  CHECK(filled_map(2 * UNIT, KEY(2)), 2 * UNIT, KEY(2));
  // One of the descriptors is that of the listing.
  printf("threads %d, descriptors %d\n", count_entries("/proc/self/task"),
         count_entries("/proc/self/fd") - 1);
}
