// What the loaded objects say about the process. Before `main`, on its first thread.
#pragma once

#include <array>

#include "core/paging/table/page.h"

namespace farheap {

// Set by the heap when jemalloc maps its first memory.
inline constinit bool heap_has_started = false;

// What a fork child touches before it has attached, or others read without a fault: the static data of libc,
// the loader and this library, the first thread's control block, and the arguments and environment.
std::array<PageRange, 5> pages_used_before_attaching();

// Its runtime has its own heap and layout, and touches more in a fork child than could be kept local.
bool has_sanitizer();

// A Go program's runtime calls none of our wrappers, so only the agent can see its heap grow.
bool maps_without_libc();

}  // namespace farheap
