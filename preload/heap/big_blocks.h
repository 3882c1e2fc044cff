// Very large blocks get a mapping each, so that `realloc` moves page-table entries rather than data and
// `free` gives everything back at once. For the program's threads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/units.h"

namespace farheap::big_blocks {

// jemalloc, too, returns blocks of this size to the kernel as soon as they are freed.
inline constexpr std::size_t kLeastBytes = 8 * kMiB;
// A block that has grown once is likely to grow again.
inline constexpr std::size_t kLeastGrownBytes = 2 * kMiB;

// Zeroed. Null, with errno set, on failure.
void* allocate(std::size_t bytes, std::size_t alignment = kPageBytes);

// Zero for any other block, which is the quick case.
std::size_t size_if_aligned(const void* block);
inline std::size_t size_of(const void* block) {
  return reinterpret_cast<std::uintptr_t>(block) % kPageBytes == 0 ? size_if_aligned(block) : 0;
}

// Null, with errno set and the block as it was, on failure.
void* resize(void* block, std::size_t old_bytes, std::size_t bytes);
void release(void* block, std::size_t bytes);

}  // namespace farheap::big_blocks
