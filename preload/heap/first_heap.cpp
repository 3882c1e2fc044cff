#include "preload/heap/first_heap.h"

#include <malloc.h>
#include <unistd.h>

#include <climits>

#include "preload/attach/runtime.h"

namespace farheap::first_heap {
namespace {

constexpr std::size_t kRequestedBytes = 2 * kMiB;
// Many small requests count too, since jemalloc serves them faster.
constexpr std::size_t kBytesPerRequest = 64;

constinit decltype(&::memalign) libc_memalign = nullptr;
constinit decltype(&::free) libc_free = nullptr;
constinit decltype(&::malloc_usable_size) libc_usable_size = nullptr;
constinit decltype(&::sbrk) libc_sbrk = nullptr;
constinit std::atomic<std::size_t> requested_bytes{0};

}  // namespace

constinit Extent extent;

void open(const LibcSymbols& libc) {
  libc.find("memalign", libc_memalign);
  libc.find("free", libc_free);
  libc.find("malloc_usable_size", libc_usable_size);
  libc.find("sbrk", libc_sbrk);
  decltype(&::mallopt) set_option = nullptr;
  libc.find("mallopt", set_option);
  set_option(M_ARENA_MAX, 1);
  set_option(M_MMAP_MAX, 0);
  set_option(M_TRIM_THRESHOLD, INT_MAX);
  extent.start = reinterpret_cast<std::uintptr_t>(libc_sbrk(0));
}

bool is_outgrown_by(std::size_t bytes) {
  bytes += kBytesPerRequest;
  return requested_bytes.fetch_add(bytes, std::memory_order_relaxed) % kRequestedBytes + bytes >=
         kRequestedBytes;
}

void* allocate(std::size_t bytes, std::size_t alignment) {
  void* const block = libc_memalign(alignment, bytes);
  const std::size_t reach = reinterpret_cast<std::uintptr_t>(libc_sbrk(0)) - extent.start;
  // glibc maps one after all if the break cannot move, or the program has set its options.
  if (reinterpret_cast<std::uintptr_t>(block) - extent.start >= reach) return libc_free(block), nullptr;
  std::size_t known = extent.bytes.load(std::memory_order_relaxed);
  while (known < reach && !extent.bytes.compare_exchange_weak(known, reach, std::memory_order_relaxed))
    continue;
  if (known < reach) runtime::note_mapped(reach - known);
  return block;
}

std::size_t size_of(void* block) { return libc_usable_size(block); }

void release(void* block) { libc_free(block); }

}  // namespace farheap::first_heap
