// Reads and writes of /proc/self/mem, by which some JIT compilers fill their code. The kernel fails there on
// an absent page, so the pages are brought in and the call is made again. For any thread.
#pragma once

#include "preload/base/libc_symbols.h"

namespace farheap::own_memory {

// Serves libraries that are loaded with RTLD_DEEPBIND too.
void take_libcs_place(const LibcSymbols& libc);

}  // namespace farheap::own_memory
