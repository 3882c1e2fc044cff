// The malloc family.
#include <dlfcn.h>
#include <malloc.h>

#include "tests/semantics/harness.h"

CASE(malloc_large) {
  char* p = filled_heap(BIG, KEY(1));
  CHECK(p, BIG, KEY(1));
  for (size_t at = BIG; at > 0; at -= PAGE) CHECK(p + at - PAGE, PAGE, KEY(1) + at - PAGE);
  free(p);
}

// A page that was read back clean and then written must not revert.
CASE(rewrite_after_read) {
  char* p = filled_heap(BIG, KEY(0));
  for (int round = 0; round < 3; round++) {
    for (size_t i = 0, pages = BIG / PAGE; i < pages; i++) {
      size_t at = i * 7919 % pages * PAGE;
      CHECK(p + at, PAGE, KEY(round) + at);
      fill(p + at, PAGE, KEY(round + 1) + at);
    }
    CHECK(p, BIG, KEY(round + 1));
  }
}

// Pages that become all zero, or all zero but for the last byte.
CASE(zeroed_pages) {
  char* p = filled_heap(BIG, KEY(1));
  memset(p, 0, BIG);
  for (size_t at = 0; at < BIG; at += 2 * PAGE) p[at + 2 * PAGE - 1] = 1;
  for (size_t at = 0; at < BIG; at += 2 * PAGE) {
    CHECK_ZERO(p + at, 2 * PAGE - 1);
    REQUIRE(p[at + 2 * PAGE - 1] == 1);
  }
}

CASE(calloc_large) {
  char* p = calloc(BIG / 8, 8);
  REQUIRE(p);
  CHECK_ZERO(p, BIG);
  fill(p, BIG, KEY(1));
  CHECK(p, BIG, KEY(1));
}

CASE(calloc_after_free) {
  static const size_t sizes[] = {BIG, 40000, 1000};
  for (size_t s = 0; s < COUNT(sizes); s++) {
    size_t size = sizes[s], count = BIG / size;
    char** blocks = malloc(count * sizeof *blocks);
    REQUIRE(blocks);
    for (size_t i = 0; i < count; i++) blocks[i] = filled_heap(size, KEY(i));
    for (size_t i = 0; i < count; i++) free(blocks[i]);
    for (size_t i = 0; i < count; i++) REQUIRE((blocks[i] = calloc(1, size)));
    for (size_t i = 0; i < count; i++) {
      CHECK_ZERO(blocks[i], size);
      free(blocks[i]);
    }
    free(blocks);
  }
}

CASE(realloc_grow) {
  char* p = NULL;
  size_t size = 0;
  while (size < BIG) {
    size_t bigger = size + size / 2 + 13;
    REQUIRE((p = realloc(p, bigger)));
    fill(p + size, bigger - size, KEY(1) + size);
    size = bigger;
  }
  CHECK(p, size, KEY(1));
}

CASE(realloc_shrink) {
  char* p = filled_heap(BIG, KEY(1));
  for (size_t size = BIG - 1; size > 0; size = size * 2 / 5) {
    REQUIRE((p = realloc(p, size)));
    char* neighbour = filled_heap(size / 2 + 1, KEY(2));
    CHECK(p, size, KEY(1));
    CHECK(neighbour, size / 2 + 1, KEY(2));
    free(neighbour);
  }
}

CASE(aligned) {
  void* blocks[64];
  size_t size = BIG / COUNT(blocks);
  for (size_t i = 0; i < COUNT(blocks); i++) {
    size_t align = i % 4 == 3 ? PAGE : (size_t)16 << i % 21;
    switch (i % 4) {
      case 0: REQUIRE(posix_memalign(&blocks[i], align, size) == 0); break;
      case 1: blocks[i] = aligned_alloc(align, align > size ? align : size); break;
      case 2: blocks[i] = memalign(align, size); break;
      default: blocks[i] = valloc(size); break;
    }
    volatile uintptr_t address = (uintptr_t)blocks[i];
    REQUIRE(address != 0 && address % align == 0);
    fill(blocks[i], size, KEY(i));
  }
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK(blocks[i], size, KEY(i));
    free(blocks[i]);
  }
}

static void* library_of(const char* symbol) {
  Dl_info info;
  REQUIRE(dladdr(dlsym(RTLD_DEFAULT, symbol), &info));
  return info.dli_fbase;
}

CASE(pvalloc) {
  if (library_of("pvalloc") != library_of("free")) skip("this allocator replaces free but not pvalloc");
  char* p = pvalloc(BIG - 1);
  REQUIRE(p && malloc_usable_size(p) >= BIG);
  fill(p, BIG, KEY(1));
  CHECK(p, BIG, KEY(1));
  free(p);
}

CASE(usable_size) {
  static char* blocks[2048];
  REQUIRE(malloc_usable_size(NULL) == 0);
  for (size_t i = 0; i < COUNT(blocks); i++) {
    size_t size = 1 + mix(i) % ((size_t)16 << i % 17);
    REQUIRE((blocks[i] = malloc(size)));
    REQUIRE(malloc_usable_size(blocks[i]) >= size);
    fill(blocks[i], malloc_usable_size(blocks[i]), KEY(i));
  }
  for (size_t i = 0; i < COUNT(blocks); i++) CHECK(blocks[i], malloc_usable_size(blocks[i]), KEY(i));
}

// Volatile, or the compiler may drop the call or assume errno is unchanged.
#define REQUIRE_ENOMEM(call)                     \
  do {                                           \
    volatile int* error = &errno;                \
    *error = 0;                                  \
    void* volatile result = (call);              \
    REQUIRE(result == NULL && *error == ENOMEM); \
  } while (0)

CASE(alloc_errors) {
  static volatile size_t impossible[] = {SIZE_MAX, SIZE_MAX - 4095, SIZE_MAX / 2, 1UL << 60};
  char* volatile p = filled_heap(BIG, KEY(1));
  void* unused;
  for (size_t i = 0; i < COUNT(impossible); i++) {
    REQUIRE_ENOMEM(malloc(impossible[i]));
    REQUIRE_ENOMEM(calloc(impossible[i], 16));
    REQUIRE(!realloc(p, impossible[i]));  // jemalloc 5.3 leaves errno alone here
    REQUIRE_ENOMEM(reallocarray(p, impossible[i], 16));
    REQUIRE(posix_memalign(&unused, 64, impossible[i]) == ENOMEM);
  }
  REQUIRE(posix_memalign(&unused, 24, 8) == EINVAL);
  void* volatile empty = malloc(0);
  REQUIRE(empty);
  free(empty);
  CHECK(p, BIG, KEY(1));
}

CASE(errno_preserved) {
  void (*volatile release)(void*) = free;
  char* p = filled_heap(BIG, KEY(1));
  errno = EDOM;
  CHECK(p, BIG, KEY(1));
  release(p);
  REQUIRE(errno == EDOM);
}

static size_t small_size(size_t i) { return 1 + mix(i) % 511; }

CASE(small_objects) {
  size_t count = BIG / 256;
  char** objects = malloc(count * sizeof *objects);
  REQUIRE(objects);
  for (size_t i = 0; i < count; i++) objects[i] = filled_heap(small_size(i), KEY(i));
  for (size_t i = 0; i < count; i += 3) free(objects[i]);
  for (size_t i = 0; i < count; i += 3) objects[i] = filled_heap(small_size(i), KEY(i));
  for (size_t i = 0; i < count; i++) {
    CHECK(objects[i], small_size(i), KEY(i));
    free(objects[i]);
  }
}

// Buffers that libc allocates and grows, and the program frees.
CASE(libc_buffers) {
  char *source = filled_heap(BIG / 2, KEY(1)), *stream_data;
  size_t size;
  FILE* stream = open_memstream(&stream_data, &size);
  REQUIRE(stream && fwrite(source, 1, BIG / 2, stream) == BIG / 2 && fclose(stream) == 0);
  REQUIRE(size == BIG / 2);
  CHECK(stream_data, size, KEY(1));
  free(stream_data);
  char* path = realpath("/", NULL);
  REQUIRE(path && strcmp(path, "/") == 0);
  free(path);
  malloc_trim(0);
  CHECK(source, BIG / 2, KEY(1));
}

// Single instructions that need several pages present at once.
CASE(overlapping_copy) {
  size_t shift = 40 * UNIT + 3;
  char* p = filled_heap(BIG, KEY(1));
  memmove(p + shift, p, BIG - shift);
  CHECK(p, shift, KEY(1));
  CHECK(p + shift, BIG - shift, KEY(1));
  memmove(p, p + shift + 1, BIG - shift - 1);
  CHECK(p, BIG - shift - 1, KEY(1) + 1);
}
