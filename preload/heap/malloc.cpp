// The malloc family and jemalloc's own interface. A block is jemalloc's unless it is big.
#include <bit>
#include <cerrno>
#include <cstring>

#include "preload/attach/own_objects.h"
#include "preload/attach/runtime.h"
#include "preload/base/raw.h"
#include "preload/heap/big_blocks.h"
#include "preload/heap/jemalloc.h"
#include "preload/heap/kept_blocks.h"
#include "preload/heap/purge.h"
#include "preload/interpose/mappings.h"

namespace farheap {

constinit thread_local bool blocks_stay_local = false;

namespace {

using std::size_t;

constexpr size_t kMallocAlignment = alignof(std::max_align_t);

void* or_enomem(void* block) {
  if (block == nullptr) errno = ENOMEM;
  return block;
}

bool is_for_jemalloc(size_t bytes) { return bytes < big_blocks::kLeastBytes && !blocks_stay_local; }

// Zeroed.
[[gnu::noinline]] void* allocate_elsewhere(size_t bytes, size_t alignment) {
  if (bytes >= big_blocks::kLeastBytes) return big_blocks::allocate(bytes, alignment);
  void* block = nullptr;
  if (jemalloc_posix_memalign(&block, alignment, bytes) != 0) return or_enomem(nullptr);
  runtime::keep_local(pages_of(block, bytes));
  return std::memset(block, 0, bytes);
}

// glibc aligns even the smallest block for any type, and programs that tag pointers count on it.
size_t padded(size_t bytes) { return std::max(bytes, kMallocAlignment); }

void* allocate(size_t bytes) {
  return is_for_jemalloc(bytes) ? jemalloc_malloc(padded(bytes))
                                : allocate_elsewhere(bytes, kMallocAlignment);
}

// Any alignment, rounded up to one that exists.
void* allocate_aligned(size_t alignment, size_t bytes) {
  if (alignment > SIZE_MAX / 2 + 1) {
    errno = EINVAL;
    return nullptr;
  }
  alignment = std::bit_ceil(std::max(alignment, kMallocAlignment));
  if (!is_for_jemalloc(bytes)) return allocate_elsewhere(bytes, alignment);
  void* block = nullptr;
  jemalloc_posix_memalign(&block, alignment, bytes);
  return or_enomem(block);
}

void release(void* block) {
  if (const size_t bytes = big_blocks::size_of(block); bytes != 0) [[unlikely]]
    return big_blocks::release(block, bytes);
  if (block == nullptr) return;
  jemalloc_free(block);
  purge::consider();
}

void* copy_and_release(void* to, void* from, size_t bytes) {
  if (to == nullptr) return nullptr;
  std::memcpy(to, from, bytes);
  release(from);
  return to;
}

void* reallocate(void* block, size_t bytes) {
  if (block == nullptr) return allocate(bytes);
  if (bytes == 0) {
    release(block);
    return nullptr;
  }
  const size_t size = big_blocks::size_of(block);
  const bool big = bytes >= big_blocks::kLeastGrownBytes;
  if (size == 0 && !big && !blocks_stay_local) return or_enomem(jemalloc_realloc(block, padded(bytes)));
  if (size == 0 && big && bytes <= jemalloc_malloc_usable_size(block))
    return or_enomem(jemalloc_realloc(block, bytes));
  if (size != 0 && big) {
    // This fails where the program has split the mapping, by mprotect or madvise.
    const KeptErrno kept;
    if (void* resized = big_blocks::resize(block, size, bytes)) return resized;
  }
  const size_t kept_bytes = std::min(bytes, size != 0 ? size : jemalloc_malloc_usable_size(block));
  return copy_and_release(big ? big_blocks::allocate(bytes) : allocate(bytes), block, kept_bytes);
}

}  // namespace

// What jemalloc calls for its memory.
extern "C" {
long farheap_heap_map(std::uintptr_t address, size_t bytes, int protection, int flags, int file,
                      long offset) {
  if (!heap_has_started) heap_has_started = true;
  return raw::with_errno(mappings::map(address, bytes, protection, flags, file, offset));
}
long farheap_heap_unmap(std::uintptr_t address, size_t bytes) {
  return raw::with_errno(mappings::unmap(address, bytes));
}
long farheap_heap_advise(std::uintptr_t address, size_t bytes, int advice) {
  const long result = mappings::advise(address, bytes, advice);
  return raw::failed(result) ? -1 : 0;  // This is reached from `free`, which must leave errno alone.
}
}

FARHEAP_EXPORT(void*, malloc, size_t bytes) { return allocate(bytes); }
FARHEAP_EXPORT(void, free, void* block) { release(block); }
FARHEAP_EXPORT(void*, realloc, void* block, size_t bytes) { return reallocate(block, bytes); }

FARHEAP_EXPORT(void*, calloc, size_t count, size_t each) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, each, &bytes)) return or_enomem(nullptr);
  return is_for_jemalloc(bytes) ? jemalloc_calloc(1, padded(bytes))
                                : allocate_elsewhere(bytes, kMallocAlignment);
}

FARHEAP_EXPORT(int, posix_memalign, void** result, size_t alignment, size_t bytes) {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* block = allocate_aligned(alignment, bytes);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

FARHEAP_EXPORT(void*, aligned_alloc, size_t alignment, size_t bytes) {
  return allocate_aligned(alignment, bytes);
}
FARHEAP_EXPORT(void*, memalign, size_t alignment, size_t bytes) { return allocate_aligned(alignment, bytes); }
FARHEAP_EXPORT(void*, valloc, size_t bytes) { return allocate_aligned(kPageBytes, bytes); }

FARHEAP_EXPORT(void*, pvalloc, size_t bytes) {
  if (bytes > SIZE_MAX - kPageBytes) return or_enomem(nullptr);
  return allocate_aligned(kPageBytes, round_up(bytes, kPageBytes));
}

FARHEAP_EXPORT(size_t, malloc_usable_size, void* block) {
  const size_t size = big_blocks::size_of(block);
  return size != 0 ? size : jemalloc_malloc_usable_size(block);
}

FARHEAP_EXPORT(int, malloc_trim, size_t /*keep_bytes*/) {
  purge::all_arenas();
  return 1;
}

FARHEAP_EXPORT(void*, rallocx, void* block, size_t bytes, int flags) {
  const size_t size = big_blocks::size_of(block);
  if (size == 0) return jemalloc_rallocx(block, bytes, flags);
  return copy_and_release(mallocx(bytes, flags), block, std::min(bytes, size));
}

FARHEAP_EXPORT(size_t, xallocx, void* block, size_t bytes, size_t extra, int flags) {
  const size_t size = big_blocks::size_of(block);
  return size != 0 ? size : jemalloc_xallocx(block, bytes, extra, flags);
}

FARHEAP_EXPORT(size_t, sallocx, const void* block, int flags) {
  const size_t size = big_blocks::size_of(block);
  return size != 0 ? size : jemalloc_sallocx(block, flags);
}

FARHEAP_EXPORT(void, dallocx, void* block, int flags) {
  if (big_blocks::size_of(block) != 0) return release(block);
  jemalloc_dallocx(block, flags);
  purge::consider();
}

FARHEAP_EXPORT(void, sdallocx, void* block, size_t bytes, int flags) {
  if (big_blocks::size_of(block) != 0) return release(block);
  jemalloc_sdallocx(block, bytes, flags);
  purge::consider();
}

}  // namespace farheap
