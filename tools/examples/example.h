/* What the examples share. Build one with:  cc -O2 NAME.c $(pkg-config --cflags --libs farheap) */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline _Noreturn void die(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

/* Ends the program if a call to farheap has failed. */
#define TRY(call) ((call) < 0 ? die(farheap_message()) : (void)0)

static inline long number(const char* text, long least, long most) {
  char* end = NULL;
  const long value = strtol(text, &end, 10);
  if (end != text && *end == '\0' && value >= least && value <= most) return value;
  fprintf(stderr, "'%s' is not a number from %ld to %ld\n", text, least, most);
  exit(2);
}

static inline void* allocate(size_t bytes) {
  void* const memory = calloc(1, bytes);
  if (memory == NULL) die("out of memory");
  return memory;
}

static inline double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Spreads the bits of a number: the last step of SplitMix64. */
static inline uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31);
}

static inline void await_children(void) {
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) die("a child process failed");
  }
}

#endif
