// The heap that we give a program which has no allocator of its own. A block is jemalloc's, unless it is big
// or one of the program's first. The functions behave as libc's do. For the program's threads.
#pragma once

#include <cstddef>

#include "preload/base/libc_symbols.h"

namespace farheap::heap {

// Before any other call, and before libc's names are redirected.
void open(const LibcSymbols& libc);
// False if there is no room for it.
bool start_jemalloc();

void* allocate(std::size_t bytes);
void* allocate_zeroed(std::size_t count, std::size_t each);
// Any alignment, rounded up to one that exists.
void* allocate_aligned(std::size_t alignment, std::size_t bytes);
int allocate_aligned_into(void** result, std::size_t alignment, std::size_t bytes);
void* allocate_on_page(std::size_t bytes);
void* allocate_pages(std::size_t bytes);
void* reallocate(void* block, std::size_t bytes);
void release(void* block);
std::size_t usable_size(void* block);
int trim(std::size_t keep_bytes);

}  // namespace farheap::heap
