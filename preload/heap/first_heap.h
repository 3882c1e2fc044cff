// A program's first blocks come from glibc, and lie below the program break. jemalloc reserves several MiB,
// which a small program under `ulimit -v` or `mlockall` does not have. For the program's threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "preload/base/libc_symbols.h"

namespace farheap::first_heap {

struct Extent {
  std::uintptr_t start = 0;
  // It only grows, and a thread can ask about a block only after the call that made it, so relaxed is enough.
  std::atomic<std::size_t> bytes{0};
};
extern constinit Extent extent;

inline bool owns(const void* block) {
  return reinterpret_cast<std::uintptr_t>(block) - extent.start <
         extent.bytes.load(std::memory_order_relaxed);
}

// Before any other call, and before libc's names are redirected.
void open(const LibcSymbols& libc);
// Counts a request. True each time that the program has asked for as much as makes jemalloc worth starting.
bool is_outgrown_by(std::size_t bytes);
// Null on failure.
void* allocate(std::size_t bytes, std::size_t alignment);
std::size_t size_of(void* block);
void release(void* block);

}  // namespace farheap::first_heap
