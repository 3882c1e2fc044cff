// A program to watch. It obeys one command for each line of its input, and answers "done" to each:
//   fill N    takes N MiB more of heap, and writes it
//   verify    reads the heap back
//   churn     answers at once, then reads random pages until the next line arrives
//   shared N  writes N MiB of shared memory, which cannot be paged
//   fork      has a child verify the heap and exit
//   chdir     moves to /
//   confine   changes its root directory to the current one, and its user to nobody
#define _GNU_SOURCE
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kMiB = 1 << 20, kWords = kMiB / sizeof(uint64_t), kMaxBlocks = 4096, kNobody = 65534 };

static uint64_t* blocks[kMaxBlocks];
static size_t block_count;

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "holder: %s failed\n", what);
  exit(1);
}

static uint64_t word_for(size_t block, size_t index) {
  return (block * kWords + index + 1) * 0x9e3779b97f4a7c15;
}

static void fill(size_t count) {
  for (; count > 0; --count, ++block_count) {
    require(block_count < kMaxBlocks && (blocks[block_count] = malloc(kMiB)) != NULL, "malloc");
    for (size_t index = 0; index < kWords; ++index) blocks[block_count][index] = word_for(block_count, index);
  }
}

static void fill_shared(size_t bytes) {
  void* const memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  memset(memory, 1, bytes);
}

static void check_word(size_t position) {
  const size_t block = position / kWords;
  require(blocks[block][position % kWords] == word_for(block, position % kWords), "a comparison");
}

static void verify(void) {
  for (size_t position = 0; position < block_count * kWords; ++position) check_word(position);
}

static void churn(void) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (poll(&input, 1, 0) == 0) {
    for (int count = 0; count < 256; ++count) check_word(random() % (block_count * kWords));
  }
}

static void verify_in_child(void) {
  const pid_t child = fork();
  if (child == 0) {
    verify();
    exit(0);
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the child");
}

int main(void) {
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IONBF, 0);
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
    size_t count = 0;
    if (sscanf(line, "fill %zu", &count) == 1) fill(count);
    if (sscanf(line, "shared %zu", &count) == 1) fill_shared(count * kMiB);
    if (strcmp(line, "verify\n") == 0) verify();
    if (strcmp(line, "fork\n") == 0) verify_in_child();
    if (strcmp(line, "chdir\n") == 0) require(chdir("/") == 0, "chdir");
    if (strcmp(line, "confine\n") == 0) require(chroot(".") == 0 && setuid(kNobody) == 0, "confine");
    puts("done");
    if (strcmp(line, "churn\n") == 0) churn();
  }
  return 0;
}
