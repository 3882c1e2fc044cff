// Two threads on different NUMA nodes each write their own memory and read it back. It prints the share of
// each one's resident pages that lie on its node, in percent.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kPages = 4096, kPage = 4096 };

static void* work(void* processor) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(*(int*)processor, &only);
  unsigned node = 0;
  char* const memory =
      mmap(NULL, (size_t)kPages * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (sched_setaffinity(0, sizeof only, &only) != 0 || getcpu(NULL, &node) != 0 || memory == MAP_FAILED)
    exit(2);
  void* pages[kPages];
  for (size_t page = 0; page < kPages; ++page) *(char*)(pages[page] = memory + page * kPage) = 1;
  for (size_t page = 0; page < kPages; ++page) {
    if (*(volatile char*)pages[page] != 1) exit(1);
  }
  int nodes[kPages];
  if (syscall(SYS_move_pages, 0, kPages, pages, NULL, nodes, 0) != 0) exit(2);
  int resident = 0;
  int near = 0;
  for (size_t page = 0; page < kPages; ++page) resident += nodes[page] >= 0, near += nodes[page] == (int)node;
  printf("%d\n", resident > 0 ? 100 * near / resident : 0);
  return NULL;
}

int main(void) {
  int processors[] = {0, 1};
  pthread_t threads[2];
  for (int index = 0; index < 2; ++index) {
    if (pthread_create(&threads[index], NULL, work, &processors[index]) != 0) return 2;
  }
  for (int index = 0; index < 2; ++index) pthread_join(threads[index], NULL);
}
