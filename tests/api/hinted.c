/* Cases that give hints. Each passes both under the preload, with 32M local, and without it.
 *
 * usage: hinted paged|plain CASE [URL] */
#include <farheap.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/examples/example.h"

#define TEXT(line) #line
#define LINE(line) TEXT(line)
#define EXPECT(condition) ((condition) ? (void)0 : die("line " LINE(__LINE__) ": " #condition))
/* For what the pager does in the background. The test's timeout ends a wait that never does. */
#define AWAIT(condition) \
  while (!(condition)) usleep(1000)

enum { kPage = 4096, kPartBytes = 2 << 20, kPartPages = kPartBytes / kPage, kHeapBytes = 64 << 20 };

static int paged;
static const char* url;
static char* heap;

static struct farheap_statistics statistics(void) {
  struct farheap_statistics now;
  EXPECT(farheap_read_statistics(&now) == paged);
  return now;
}

static uint64_t* stamp_of(char* page) { return (uint64_t*)page + (uintptr_t)page / kPage % 512; }

static void fill(char* start, size_t bytes) {
  for (char* page = start; page < start + bytes; page += kPage) *stamp_of(page) = mix((uintptr_t)page);
}

static void check(char* start, size_t bytes) {
  for (char* page = start; page < start + bytes; page += kPage)
    EXPECT(*stamp_of(page) == mix((uintptr_t)page));
}

/* By the kernel's account, which does not depend on the pager's. */
static size_t present_pages(char* part) {
  unsigned char states[kPartPages];
  EXPECT(mincore(part, kPartBytes, states) == 0);
  size_t count = 0;
  for (size_t page = 0; page < kPartPages; ++page) count += states[page] & 1;
  return count;
}

static void send_away(char* part) {
  farheap_evict(part, kPartBytes);
  if (paged) AWAIT(present_pages(part) == 0);
  EXPECT(farheap_is_resident(part, kPartBytes) == !paged);
}

/* Waits also for the writes, so that the pages can come back only from the node. */
static void fill_and_send_away(char* part) {
  const uint64_t written = statistics().pages_written;
  fill(part, kPartBytes);
  EXPECT(farheap_is_resident(part, kPartBytes));
  send_away(part);
  if (paged) AWAIT(statistics().pages_written == written + kPartPages);
}

static void evict_then_prefetch(void) {
  fill(heap, kPartBytes);
  farheap_evict(heap + 1, 2 * kPage);
  if (paged) AWAIT(statistics().pages_written == 1);
  EXPECT(farheap_is_resident(heap, kPage) && farheap_is_resident(heap + 2 * kPage, kPartBytes));
  EXPECT(farheap_is_resident(heap + kPage - 1, 2) == !paged);

  char* const part = heap + 2 * kPartBytes;
  fill_and_send_away(part);
  farheap_prefetch(part, kPartBytes);
  AWAIT(present_pages(part) == kPartPages);
  EXPECT(farheap_is_resident(part, kPartBytes));
  check(part, kPartBytes);
  EXPECT(statistics().major_faults == 0 && statistics().pages_prefetched == (paged ? kPartPages : 0));
  EXPECT(statistics().local_limit_bytes == (paged ? 32 << 20 : 0));
}

/* The list is itself in far memory. */
static void prefetch_list(void) {
  enum { kCount = kPartPages / 4 };
  const void** const list = (const void**)(heap + 2 * kPartBytes);
  fill_and_send_away(heap);
  for (size_t i = 0; i < kCount; ++i) list[i] = heap + (i * 37 % kCount) * 4 * kPage + i;
  list[kCount] = NULL;
  list[kCount + 1] = list[0];
  list[kCount + 2] = &paged;
  list[kCount + 3] = (const void*)UINTPTR_MAX;
  send_away((char*)list);

  farheap_prefetch_list(list, kCount + 4);
  for (size_t i = 0; i < kCount; ++i) AWAIT(farheap_is_resident(list[i], 1));
  AWAIT(present_pages(heap) >= kCount);
  EXPECT(present_pages(heap) == (paged ? kCount : kPartPages));
  check(heap, kPartBytes);
}

static void pin_and_unpin(void) {
  fill_and_send_away(heap);
  farheap_pin(heap, kPartBytes);
  EXPECT(present_pages(heap) == kPartPages && farheap_is_resident(heap, kPartBytes));

  farheap_evict(heap, kPartBytes);
  fill(heap + kPartBytes, kHeapBytes - kPartBytes);
  check(heap + kPartBytes, kHeapBytes - kPartBytes);
  EXPECT(present_pages(heap) == kPartPages);

  farheap_unpin(heap, kPartBytes);
  send_away(heap);
  check(heap, kPartBytes);
}

static void give_every_hint(const void* address, size_t bytes) {
  farheap_evict(address, bytes);
  farheap_prefetch(address, bytes);
  farheap_prefetch_list(&address, 1);
  farheap_is_resident(address, bytes);
  farheap_pin(address, bytes);
  farheap_unpin(address, bytes);
}

static void any_address(void) {
  fill_and_send_away(heap);
  EXPECT(mprotect(heap + kPage, kPage, PROT_NONE) == 0 && munmap(heap + 3 * kPage, kPage) == 0);
  const void* const addresses[] = {NULL, heap + 1, &paged, (const void*)(UINTPTR_MAX - 1)};
  const size_t sizes[] = {0, 1, kPartBytes, SIZE_MAX};
  for (size_t i = 0; i < COUNT_OF(addresses) * COUNT_OF(sizes); ++i) {
    give_every_hint(addresses[i / COUNT_OF(sizes)], sizes[i % COUNT_OF(sizes)]);
  }
  farheap_prefetch_list(NULL, 1);
  EXPECT(farheap_read_statistics(NULL) == 0 && farheap_is_resident(&paged, sizeof paged));
  EXPECT(mprotect(heap + kPage, kPage, PROT_READ) == 0);
  check(heap, 3 * kPage);
  check(heap + 4 * kPage, kPartBytes - 4 * kPage);
}

static void* count_while_hinting(void* start) {
  enum { kRounds = 300 };
  uint64_t* const counts = start;
  for (uint64_t round = 0; round < kRounds; ++round) {
    for (size_t page = 0; page < 64; ++page) EXPECT(counts[page * 512]++ == round);
    const uint64_t draw = mix(round + (uintptr_t)start);
    give_every_hint(heap + draw % kPartBytes, (draw >> 32) % kPartBytes);
  }
  return NULL;
}

static void threads_and_fork(void) {
  pthread_t threads[4];
  fill_and_send_away(heap + kPartBytes);
  for (size_t i = 0; i < COUNT_OF(threads); ++i) {
    EXPECT(pthread_create(&threads[i], NULL, count_while_hinting, heap + i * kPartBytes / 4) == 0);
  }
  if (fork() == 0) {
    give_every_hint(heap, 2 * kPartBytes);
    send_away(heap + kPartBytes);
    check(heap + kPartBytes, kPartBytes);
    _exit(0);
  }
  await_children();
  for (size_t i = 0; i < COUNT_OF(threads); ++i) pthread_join(threads[i], NULL);
}

/* Buffers that are far when they are registered, and that the pager is then told to send away. */
static void far_buffers(void) {
  struct farheap_queue* queue = NULL;
  struct farheap_region region;
  char* const copy = heap + kPartBytes;
  fill_and_send_away(heap);
  TRY(farheap_queue_open(url, NULL, &queue));
  TRY(farheap_region_open(queue, "far", kPartBytes, FARHEAP_CREATE, &region));
  TRY(farheap_register(queue, heap, 2 * kPartBytes));
  farheap_evict(heap, 2 * kPartBytes);

  const struct farheap_instruction batch[] = {
      {FARHEAP_WRITE, .region = region.id, .buffer = heap, .bytes = kPartBytes},
      {FARHEAP_READ, .region = region.id, .buffer = copy, .bytes = kPartBytes}};
  TRY(farheap_execute(queue, batch, COUNT_OF(batch), NULL));
  if (strncmp(url, "rdma", 4) == 0) EXPECT(present_pages(heap) + present_pages(copy) == 2 * kPartPages);
  check(heap, kPartBytes);
  EXPECT(memcmp(heap, copy, kPartBytes) == 0);

  farheap_queue_close(queue);
  send_away(heap);
  check(heap, kPartBytes);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } kCases[] = {{"evict_then_prefetch", evict_then_prefetch},
                {"prefetch_list", prefetch_list},
                {"pin_and_unpin", pin_and_unpin},
                {"any_address", any_address},
                {"threads_and_fork", threads_and_fork},
                {"far_buffers", far_buffers}};
  EXPECT(argc >= 3);
  paged = strcmp(argv[1], "paged") == 0;
  url = argv[3];
  heap = mmap(NULL, kHeapBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(heap != MAP_FAILED);
  for (size_t i = 0; i < COUNT_OF(kCases); ++i) {
    if (strcmp(argv[2], kCases[i].name) != 0) continue;
    kCases[i].run();
    return 0;
  }
  die("no such case");
}
