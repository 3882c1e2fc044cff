// Programs that reach malloc in unusual ways, or have their own.
#include <dlfcn.h>
#include <malloc.h>

#include "tests/semantics/harness.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): glibc's names.
void* __libc_malloc(size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void __libc_free(void* block);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

static void* function_in(void* library, const char* name) {
  void* function = dlsym(library, name);
  REQUIRE(function);
  return function;
}

// Enough small requests that a program is not small any more.
static void allocate_a_while(void) {
  for (size_t i = 0; i < 20000; i++) free(filled_heap(1000, KEY(i)));
}

// Blocks from before and after the program has grown.
static void before_and_after_growing(void (*exchange)(void)) {
  exchange();
  char *early = filled_heap(100, KEY(2)), *p = filled_heap(BIG, KEY(1));
  allocate_a_while();
  exchange();
  REQUIRE((early = realloc(early, UNIT)));
  CHECK(early, 100, KEY(2));
  CHECK(p, BIG, KEY(1));
}

static void exchange_with_plugin(void) {
  char* (*copy_and_free)(char*);
  *(void**)&copy_and_free =
      function_in(dlopen(beside_self("libplugin.so"), RTLD_NOW | RTLD_DEEPBIND), "copy_and_free");
  char* copy = copy_and_free(strdup("text"));
  REQUIRE(copy && strcmp(copy, "text") == 0 && malloc_usable_size(copy) >= 100000);
  free(copy);
}

static void exchange_with_libc(void) {
  void (*release)(void*);
  *(void**)&release = function_in(dlopen("libc.so.6", RTLD_NOW), "free");
  release(filled_heap(100, KEY(3)));
  __libc_free(filled_heap(100, KEY(3)));
  char* block = __libc_realloc(filled_heap(100, KEY(3)), 5000);
  CHECK(block, 100, KEY(3));
  free(block);
  free(__libc_malloc(100));
}

CASE(deepbind_plugin) { before_and_after_growing(exchange_with_plugin); }
CASE(libc_own_names) { before_and_after_growing(exchange_with_libc); }

// $ALLOCATE names a function of the allocator that the program has, which takes a size and perhaps flags.
ROLE(mix_own_allocator_with_free) {
  void* (*allocate)(size_t, int);
  *(void**)&allocate = function_in(RTLD_DEFAULT, getenv("ALLOCATE"));
  allocate_a_while();
  char* p = allocate(BIG, 0);
  fill(p, BIG, KEY(1));
  free(allocate(100, 0));
  CHECK(p, BIG, KEY(1));
  free(p);
}

ROLE(require_glibc_malloc) {
  for (size_t i = 0; i < 20000; i++) filled_heap(1000, KEY(i));
  REQUIRE(mallinfo2().uordblks >= 20000 * 1000UL);
}

ROLE(allocate_a_while) { allocate_a_while(); }
