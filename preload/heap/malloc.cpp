// The malloc family, by its public names and by glibc's own. Each call goes to our heap or to the program's.
#include <cstddef>

#include "preload/attach/runtime.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/heap/allocator.h"
#include "preload/heap/heap.h"
#include "preload/heap/kept_blocks.h"

namespace farheap {
namespace {

using std::size_t;

constexpr size_t kBytesBetweenNotes = kMiB;
constinit thread_local size_t unnoted_bytes = 0;

// The program's allocator may only wrap glibc's, whose mappings pass through no wrapper.
void* noted(void* block, size_t bytes) {
  if (block == nullptr) return nullptr;
  if ((unnoted_bytes += bytes) >= kBytesBetweenNotes) runtime::note_mapped(std::exchange(unnoted_bytes, 0));
  if (blocks_stay_local) runtime::keep_local(pages_of(block, bytes));
  return block;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are lists.
#define FARHEAP_ALLOCATING(name, ours, arguments, bytes, ...)                  \
  FARHEAP_EXPORT(void*, name, __VA_ARGS__) {                                   \
    if (allocator::is_ours()) [[likely]]                                       \
      return heap::ours arguments;                                             \
    return noted(FARHEAP_NEXT_AS(void*(__VA_ARGS__), #name) arguments, bytes); \
  }
#define FARHEAP_BY_BOTH_NAMES(name, ...) \
  FARHEAP_ALLOCATING(name, __VA_ARGS__)  \
  FARHEAP_ALLOCATING(__libc_##name, __VA_ARGS__)
#define FARHEAP_ON_ONE(Result, name, ours, Argument)           \
  FARHEAP_EXPORT(Result, name, Argument argument) {            \
    if (allocator::is_ours()) [[likely]]                       \
      return heap::ours(argument);                             \
    return FARHEAP_NEXT_AS(Result(Argument), #name)(argument); \
  }
// NOLINTEND(bugprone-macro-parentheses)

FARHEAP_BY_BOTH_NAMES(malloc, allocate, (bytes), bytes, size_t bytes)
FARHEAP_BY_BOTH_NAMES(calloc, allocate_zeroed, (count, each), (count * each), size_t count, size_t each)
FARHEAP_BY_BOTH_NAMES(realloc, reallocate, (block, bytes), bytes, void* block, size_t bytes)
FARHEAP_BY_BOTH_NAMES(memalign, allocate_aligned, (alignment, bytes), bytes, size_t alignment, size_t bytes)
FARHEAP_BY_BOTH_NAMES(valloc, allocate_on_page, (bytes), bytes, size_t bytes)
FARHEAP_BY_BOTH_NAMES(pvalloc, allocate_pages, (bytes), bytes, size_t bytes)
FARHEAP_ALLOCATING(aligned_alloc, allocate_aligned, (alignment, bytes), bytes, size_t alignment, size_t bytes)
FARHEAP_ON_ONE(void, free, release, void*)
FARHEAP_ON_ONE(void, __libc_free, release, void*)
// Only old programs can name it, and `dlsym` cannot.
FARHEAP_EXPORT(void, cfree, void* block) { exported_free(block); }
FARHEAP_ON_ONE(size_t, malloc_usable_size, usable_size, void*)
FARHEAP_ON_ONE(int, malloc_trim, trim, size_t)

FARHEAP_EXPORT(int, posix_memalign, void** result, size_t alignment, size_t bytes) {
  if (allocator::is_ours()) return heap::allocate_aligned_into(result, alignment, bytes);
  const int error = FARHEAP_NEXT_AS(int(void**, size_t, size_t), "posix_memalign")(result, alignment, bytes);
  if (error == 0) noted(*result, bytes);
  return error;
}

}  // namespace farheap
