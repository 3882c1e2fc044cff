// A program that keeps checked data in its heap until its standard input ends.
// Usage: tenant MIB idle|busy|forked. It prints "ready" once the data is written, and "right" at the end.
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t value_at(size_t index, uint64_t generation) {
  const uint64_t mixed = (index + 1 + (generation << 40)) * 0x9e3779b97f4a7c15;
  return mixed ^ (mixed >> 29);
}

// Checks that the data is of `generation`, and makes it of the next.
static void advance(uint64_t* words, size_t count, uint64_t generation) {
  for (size_t index = 0; index < count; ++index) {
    if (words[index] != value_at(index, generation)) {
      printf("wrong word %zu in generation %lu\n", index, generation);
      exit(1);
    }
    words[index] = value_at(index, generation + 1);
  }
}

static int input_has_ended(int wait_ms) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, wait_ms) > 0;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const size_t count = (strtoul(argv[1], NULL, 10) << 20) / sizeof(uint64_t);
  uint64_t* words = malloc(count * sizeof(uint64_t));
  if (words == NULL) return 2;
  for (size_t index = 0; index < count; ++index) words[index] = value_at(index, 0);

  const pid_t child = strcmp(argv[2], "forked") == 0 ? fork() : -1;
  if (child != 0) {
    puts("ready");
    fflush(stdout);
  }
  const int busy = strcmp(argv[2], "busy") == 0;
  uint64_t generation = 0;
  while (!input_has_ended(busy ? 0 : -1)) advance(words, count, generation++);
  advance(words, count, generation);
  free(words);

  int status = 0;
  if (child > 0 && (waitpid(child, &status, 0) != child || status != 0)) return 1;
  if (child != 0) puts("right");
  return 0;
}
