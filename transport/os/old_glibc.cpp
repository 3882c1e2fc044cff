// What the linker substitutes for functions that glibc 2.34 lacks, and that the static libraries of a newer
// system call. None needs to be fast.
#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <span>

#include "transport/os/entropy.h"

// NOLINTBEGIN(readability-identifier-naming)
// For libevent.
extern "C" std::uint32_t __wrap_arc4random() { return farheap::random_value<std::uint32_t>(); }
extern "C" void __wrap_arc4random_buf(std::byte* bytes, std::size_t size) {
  farheap::fill_random({bytes, size});
}

// For the unwinder.
#ifdef DLFO_STRUCT_HAS_EH_DBASE
extern "C" int __wrap__dl_find_object(void* address, dl_find_object* result) {
  *result = {.dlfo_map_start = address};
  const auto look = [](dl_phdr_info* object, std::size_t, void* data) {
    dl_find_object& found = *static_cast<dl_find_object*>(data);
    const ElfW(Addr) offset = reinterpret_cast<ElfW(Addr)>(found.dlfo_map_start) - object->dlpi_addr;
    bool holds_it = false;
    found.dlfo_eh_frame = nullptr;
    for (const ElfW(Phdr) & segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
      holds_it |= segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
      if (segment.p_type == PT_GNU_EH_FRAME)
        found.dlfo_eh_frame = reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr);
    }
    return holds_it ? 1 : 0;
  };
  return dl_iterate_phdr(look, result) != 0 ? 0 : -1;
}
#endif
// NOLINTEND(readability-identifier-naming)
