// Address space for farheap's own mappings. Any thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace farheap::own_space {

// Where to ask for a mapping: far from the program's. A program with one thread may unmap a range and
// count on its still being free, so our threads must not take it meanwhile.
std::uintptr_t hint(std::size_t bytes);

// Private and anonymous. Null on failure.
std::byte* map(std::size_t bytes, int protection, int flags = 0);

// Sets aside enough to keep the tables of whatever `ulimit -v` lets the program map, before it has.
void keep_reserve();
// Writable. Null if the reserve is too small.
std::byte* take_from_reserve(std::size_t bytes);

}  // namespace farheap::own_space
