// filler KIND MIB: fills so much memory of one kind as fast as it can, and reads it back.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  kWordsPerPage = 512,
  kStaticWords = 16 << 20,
  kPieceBytes = 64 << 10,
  kProcesses = 100,
  kChildren = 4
};
static const uint64_t kOdd = 0x9e3779b97f4a7c15;

static size_t words;

static void write_pages(volatile uint64_t* memory, size_t count, uint64_t key) {
  for (size_t at = 0; at < count; at += kWordsPerPage) memory[at] = key + at;
}

static void check_pages(const volatile uint64_t* memory, size_t count, uint64_t key) {
  for (size_t at = 0; at < count; at += kWordsPerPage) {
    if (memory[at] != key + at) exit(1);
  }
}

static uint64_t* mapped(size_t bytes, int flags) {
  void* const memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) exit(2);
  return memory;
}

static void use(volatile uint64_t* memory) {
  write_pages(memory, words, 1);
  check_pages(memory, words, 1);
}

static void* use_stack(void* unused) {
  volatile uint64_t memory[words];
  use(memory);
  return unused;
}

static void use_thread(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  if (pthread_attr_init(&attributes) != 0 || pthread_attr_setstacksize(&attributes, words * 9) != 0 ||
      pthread_create(&thread, &attributes, use_stack, NULL) != 0 || pthread_join(thread, NULL) != 0)
    exit(2);
}

static void use_pieces(void) {
  static uint64_t* pieces[4096];
  const size_t count = words * 8 / kPieceBytes;
  for (size_t i = 0; i < count; ++i)
    write_pages(pieces[i] = mapped(kPieceBytes, MAP_PRIVATE), kPieceBytes / 8, i + 1);
  for (size_t i = 0; i < count; ++i) check_pages(pieces[i], kPieceBytes / 8, i + 1);
}

static void wait_for_all(void) {
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) exit(1);
  }
}

// Both sides overwrite all that they share.
static void use_after_fork(void) {
  uint64_t* const memory = mapped(words * 8, MAP_PRIVATE);
  use(memory);
  const uint64_t key = fork() == 0 ? 2 : 3;
  write_pages(memory, words, key);
  check_pages(memory, words, key);
  wait_for_all();
}

// Half of each page compresses. Each child overwrites another part of what all share.
static void use_family(void) {
  uint64_t* const memory = mapped(words * 8, MAP_PRIVATE);
  for (size_t at = 0; at < words; ++at) memory[at] = at % kWordsPerPage < kWordsPerPage / 2 ? at * kOdd : 0;
  const size_t part = words / kChildren;
  for (size_t child = 0; child < kChildren; ++child) {
    if (fork() != 0) continue;
    write_pages(memory + child * part, part, child);
    check_pages(memory + child * part, part, child);
    exit(0);
  }
  wait_for_all();
}

// None reads its share back until all have written theirs.
static void use_processes(void) {
  int gate[2];
  if (pipe(gate) != 0) exit(2);
  words /= kProcesses;
  for (int i = 0; i < kProcesses; ++i) {
    if (fork() != 0) continue;
    uint64_t* const memory = mapped(words * 8, MAP_PRIVATE);
    write_pages(memory, words, 1);
    if (close(gate[1]) != 0 || read(gate[0], gate, 1) != 0) exit(2);
    check_pages(memory, words, 1);
    exit(0);
  }
  close(gate[1]);
  wait_for_all();
}

// Says so on standard output, and keeps still until nobody reads that.
static void hold(void) {
  uint64_t* const memory = mapped(words * 8, MAP_PRIVATE);
  write_pages(memory, words, 1);
  if (write(STDOUT_FILENO, "\n", 1) != 1 || poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, -1) != 1) exit(2);
  check_pages(memory, words, 1);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* const kind = argv[1];
  words = strtoul(argv[2], NULL, 10) << 17;
#ifdef STATIC_ARRAY
  static uint64_t array[kStaticWords];
  if (strcmp(kind, "static") == 0) use(array);
#endif
  if (strcmp(kind, "heap") == 0) use(mapped(words * 8, MAP_PRIVATE));
  if (strcmp(kind, "hold") == 0) hold();
  if (strcmp(kind, "shared") == 0) use(mapped(words * 8, MAP_SHARED));
  if (strcmp(kind, "stack") == 0) use_thread();
  if (strcmp(kind, "pieces") == 0) use_pieces();
  if (strcmp(kind, "fork") == 0) use_after_fork();
  if (strcmp(kind, "family") == 0) use_family();
  if (strcmp(kind, "processes") == 0) use_processes();
  if (strcmp(kind, "beside-shared") == 0) {
    uint64_t* const heap = mapped(words * 8, MAP_PRIVATE);
    use(heap);
    for (int i = 0; i < 16; ++i) write_pages(mapped(words / 8, MAP_SHARED), words / 64, 1), usleep(20000);
    check_pages(heap, words, 1);
  }
  return 0;
}
