// What the linker substitutes for `new` and `delete` in this library, which needs them only to read its
// settings and word a message. That may happen inside `malloc`, or before the program's own can be used.
#include <sys/mman.h>

#include <array>
#include <atomic>

#include "core/base/log.h"
#include "preload/base/raw.h"

namespace farheap {
namespace {

constexpr std::size_t kHeaderBytes = 16;
constexpr std::size_t kLargestFromArena = 8 * kKiB;

// Never reused. What does not fit gets a mapping, with its size before it.
alignas(kHeaderBytes) constinit std::array<std::byte, 64 * kKiB> arena{};
constinit std::atomic<std::size_t> arena_used{0};

}  // namespace

// A size or a nothrow tag is a trailing argument, so one function serves each group.
extern "C" void* farheap_own_new(std::size_t bytes) {
  bytes = round_up(bytes + 1, kHeaderBytes);
  if (bytes <= kLargestFromArena) {
    const std::size_t offset = arena_used.fetch_add(bytes, std::memory_order_relaxed);
    if (offset + bytes <= arena.size()) return &arena[offset];
  }
  bytes += kHeaderBytes;
  const long start =
      raw::call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw::failed(start)) fatal("out of memory; raise `ulimit -v`");
  *reinterpret_cast<std::size_t*>(start) = bytes;
  return reinterpret_cast<void*>(start + kHeaderBytes);
}

extern "C" void farheap_own_delete(std::byte* block) {
  if (block == nullptr || (block >= arena.data() && block < arena.data() + arena.size())) return;
  raw::call(SYS_munmap, block - kHeaderBytes, *reinterpret_cast<std::size_t*>(block - kHeaderBytes));
}

}  // namespace farheap
