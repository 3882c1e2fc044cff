#include "preload/heap/heap.h"

#include <sys/mman.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "preload/attach/own_objects.h"
#include "preload/attach/runtime.h"
#include "preload/base/raw.h"
#include "preload/heap/big_blocks.h"
#include "preload/heap/first_heap.h"
#include "preload/heap/jemalloc.h"
#include "preload/heap/kept_blocks.h"
#include "preload/heap/purge.h"
#include "preload/interpose/mappings.h"

namespace farheap {

constinit thread_local bool blocks_stay_local = false;

namespace heap {
namespace {

using std::size_t;

constexpr size_t kMallocAlignment = alignof(std::max_align_t);
// Its tables, and as much again for blocks.
constexpr size_t kRoomForJemalloc = 32 * kMiB;

// Smaller blocks are jemalloc's: none until it has started. It orders its own start among threads.
constinit std::atomic<size_t> jemalloc_limit{0};
constinit thread_local bool is_starting_jemalloc = false;
constinit decltype(&::clock_gettime) libc_clock = nullptr;

void* or_enomem(void* block) {
  if (block == nullptr) errno = ENOMEM;
  return block;
}

bool has_jemalloc() { return jemalloc_limit.load(std::memory_order_relaxed) != 0; }

bool is_for_jemalloc(size_t bytes) {
  return bytes < jemalloc_limit.load(std::memory_order_relaxed) && !blocks_stay_local;
}

// glibc aligns even the smallest block for any type, and programs that tag pointers count on it.
size_t padded(size_t bytes) { return std::max(bytes, kMallocAlignment); }

[[gnu::noinline]] void* allocate_elsewhere(size_t bytes, size_t alignment) {
  if (bytes >= big_blocks::kLeastBytes) return big_blocks::allocate(bytes, alignment);
  const bool is_small = !has_jemalloc() && !(first_heap::is_outgrown_by(bytes) && start_jemalloc());
  void* block = is_small ? first_heap::allocate(bytes, alignment) : nullptr;
  if (block == nullptr && start_jemalloc()) jemalloc_posix_memalign(&block, alignment, bytes);
  if (block != nullptr && blocks_stay_local) runtime::keep_local(pages_of(block, bytes));
  return or_enomem(block);
}

}  // namespace

void open(const LibcSymbols& libc) {
  libc.find("clock_gettime", libc_clock);
  first_heap::open(libc);
}

bool start_jemalloc() {
  if (has_jemalloc() || is_starting_jemalloc) return has_jemalloc();
  const KeptErrno kept;
  const RaisedFlag starting{is_starting_jemalloc};
  const long room = raw::call(SYS_mmap, 0, kRoomForJemalloc, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw::failed(room)) return false;
  raw::call(SYS_munmap, room, kRoomForJemalloc);
  void* const block = jemalloc_malloc(1);
  if (block == nullptr) return false;
  jemalloc_free(block);
  jemalloc_limit.store(big_blocks::kLeastBytes, std::memory_order_relaxed);
  return true;
}

void* allocate(size_t bytes) {
  return is_for_jemalloc(bytes) ? jemalloc_malloc(padded(bytes))
                                : allocate_elsewhere(bytes, kMallocAlignment);
}

void* allocate_zeroed(size_t count, size_t each) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, each, &bytes)) return or_enomem(nullptr);
  if (is_for_jemalloc(bytes)) return jemalloc_calloc(1, padded(bytes));
  void* const block = allocate_elsewhere(bytes, kMallocAlignment);
  return block == nullptr || bytes >= big_blocks::kLeastBytes ? block : std::memset(block, 0, bytes);
}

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

int allocate_aligned_into(void** result, size_t alignment, size_t bytes) {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* block = allocate_aligned(alignment, bytes);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

void* allocate_on_page(size_t bytes) { return allocate_aligned(kPageBytes, bytes); }

void* allocate_pages(size_t bytes) {
  return bytes > SIZE_MAX - kPageBytes ? or_enomem(nullptr) : allocate_on_page(round_up(bytes, kPageBytes));
}

void* reallocate(void* block, size_t bytes) {
  if (block == nullptr) return allocate(bytes);
  if (bytes == 0) return release(block), nullptr;
  const bool big = bytes >= big_blocks::kLeastGrownBytes;
  if (first_heap::owns(block)) {
    if (const size_t size = first_heap::size_of(block); bytes <= size && bytes >= size / 2) return block;
  } else if (const size_t size = big_blocks::size_of(block); size == 0) {
    if (big ? bytes <= jemalloc_malloc_usable_size(block) : !blocks_stay_local)
      return or_enomem(jemalloc_realloc(block, padded(bytes)));
  } else if (big) {
    // This fails where the program has split the mapping, by mprotect or madvise.
    const KeptErrno kept;
    if (void* resized = big_blocks::resize(block, size, bytes)) return resized;
  }
  void* const fresh = big ? big_blocks::allocate(bytes) : allocate(bytes);
  if (fresh == nullptr) return nullptr;
  std::memcpy(fresh, block, std::min(bytes, usable_size(block)));
  release(block);
  return fresh;
}

void release(void* block) {
  if (first_heap::owns(block)) [[unlikely]]
    return first_heap::release(block);
  if (const size_t bytes = big_blocks::size_of(block); bytes != 0) [[unlikely]]
    return big_blocks::release(block, bytes);
  if (block == nullptr) return;
  jemalloc_free(block);
  purge::consider();
}

size_t usable_size(void* block) {
  if (block == nullptr) return 0;
  if (first_heap::owns(block)) return first_heap::size_of(block);
  const size_t size = big_blocks::size_of(block);
  return size != 0 ? size : jemalloc_malloc_usable_size(block);
}

int trim(size_t /*keep_bytes*/) {
  if (has_jemalloc()) purge::all_arenas();
  return has_jemalloc() ? 1 : 0;
}

// What jemalloc calls in place of libc. Another preloaded library's version of these might allocate.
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
int farheap_heap_clock(clockid_t clock, timespec* time) { return libc_clock(clock, time); }
long farheap_heap_read_link(const char* path, char* target, size_t bytes) {
  return raw::with_errno(raw::read_link(path, target, bytes));
}
long farheap_heap_call(long number, long first, long second, long third, long fourth) {
  return raw::with_errno(raw::call(number, first, second, third, fourth));
}
// Blocks from the program break would be taken for glibc's.
void* farheap_heap_no_break() { return MAP_FAILED; }
}

}  // namespace heap
}  // namespace farheap
