#include "preload/heap/allocator.h"

#include <dlfcn.h>

#include "preload/attach/configuration.h"
#include "preload/attach/own_objects.h"
#include "preload/base/libc_symbols.h"
#include "preload/base/next.h"
#include "preload/base/raw.h"
#include "preload/heap/heap.h"
#include "preload/interpose/mappings.h"
#include "preload/interpose/own_memory.h"
#include "transport/host/userfaultfd_access.h"

namespace farheap::allocator {
namespace {

using Address = std::uintptr_t;

bool comes_from_libc(const LibcSymbols& libc, const char* name) {
  void (*own)() = nullptr;
  libc.find(name, own);
  return dlsym(RTLD_NEXT, name) == reinterpret_cast<void*>(own);
}

long map(Address address, std::size_t bytes, int protection, int flags, int file, long offset) {
  return raw::with_errno(mappings::map(address, bytes, protection, flags, file, offset));
}

long unmap(Address address, std::size_t bytes) { return raw::with_errno(mappings::unmap(address, bytes)); }

long protect(Address address, std::size_t bytes, int protection) {
  return raw::with_errno(mappings::protect(address, bytes, protection, -1));
}

// Blocks pass between a program and its plugins, so all must have one heap. And a dormant process must hear
// of what a plugin maps.
void take_libcs_place(const LibcSymbols& libc) {
  using namespace heap;
  libc.redirect({{"malloc", allocate},
                 {"__libc_malloc", allocate},
                 {"calloc", allocate_zeroed},
                 {"__libc_calloc", allocate_zeroed},
                 {"realloc", reallocate},
                 {"__libc_realloc", reallocate},
                 {"free", release},
                 {"__libc_free", release},
                 {"cfree", release},
                 {"memalign", allocate_aligned},
                 {"__libc_memalign", allocate_aligned},
                 {"aligned_alloc", allocate_aligned},
                 {"posix_memalign", allocate_aligned_into},
                 {"valloc", allocate_on_page},
                 {"__libc_valloc", allocate_on_page},
                 {"pvalloc", allocate_pages},
                 {"__libc_pvalloc", allocate_pages},
                 {"malloc_usable_size", usable_size},
                 {"malloc_trim", trim},
                 {"mmap", map},
                 {"mmap64", map},
                 {"munmap", unmap},
                 {"mprotect", protect}});
}

}  // namespace

constinit Owner owner = Owner::kUndecided;

Owner decide() {
  const KeptErrno kept;
  const LibcSymbols libc;
  if (!has_supported_page_size() || has_sanitizer() || is_ruled_out_by_name() ||
      !comes_from_libc(libc, "malloc") || !comes_from_libc(libc, "free")) {
    owner = Owner::kProgram;
    find_next_symbols();  // Later, `dlsym` might have a message to free before it could find `free`.
    return owner;
  }
  heap::open(libc);
  take_libcs_place(libc);
  own_memory::take_libcs_place(libc);
  return owner = Owner::kFarheap;
}

}  // namespace farheap::allocator
