// A plugin that passes blocks to and from its host. Preloaded, it is also a clock that allocates, as
// faketime's does.
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

char* copy_and_free(char* text) {
  char* copy = strdup(text);
  free(text);
  return realloc(copy, 100000);
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  static _Thread_local int depth;
  if (depth++ > 0) abort();
  void* volatile block = malloc(100000);
  free(block);
  depth--;
  return (int)syscall(SYS_clock_gettime, clock, time);
}
