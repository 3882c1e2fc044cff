// Debian's jemalloc. The build renames the entry points that we wrap, as renamed_symbols.txt lists.
#pragma once

#include <cstddef>

extern "C" {
void* jemalloc_malloc(std::size_t bytes);
void* jemalloc_calloc(std::size_t count, std::size_t bytes);
void* jemalloc_realloc(void* block, std::size_t bytes);
void jemalloc_free(void* block);
int jemalloc_posix_memalign(void** block, std::size_t alignment, std::size_t bytes);
std::size_t jemalloc_malloc_usable_size(void* block);
int mallctl(const char* name, void* old, std::size_t* old_bytes, void* fresh, std::size_t fresh_bytes);
}
