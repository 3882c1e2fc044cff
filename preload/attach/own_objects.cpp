#include "preload/attach/own_objects.h"

#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "preload/base/raw.h"

extern "C" void* __libc_stack_end;
// Every sanitizer with a heap of its own has this.
extern "C" [[gnu::weak, gnu::visibility("default")]] std::size_t __sanitizer_get_heap_size();

namespace farheap {
namespace {

using Segments = std::span<const ElfW(Phdr)>;

// The writable segment of the object that holds `address`.
PageRange static_data_near(std::uintptr_t address) {
  PageRange found{address >> kPageShift, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* data) {
        PageRange& result = *static_cast<PageRange*>(data);
        PageRange last;
        bool holds_it = false;
        for (const auto& segment : Segments{object->dlpi_phdr, object->dlpi_phnum}) {
          if (segment.p_type != PT_LOAD) continue;
          last = PageRange::covering(object->dlpi_addr + segment.p_vaddr, segment.p_memsz);
          holds_it |= last.contains(result.begin);
        }
        if (holds_it) result = last;
        return holds_it ? 1 : 0;
      },
      &found);
  return found;
}

}  // namespace

std::array<PageRange, 5> pages_used_before_attaching() {
  const auto stack = reinterpret_cast<std::uintptr_t>(__libc_stack_end);
  const std::uintptr_t top = std::max<std::uintptr_t>(getauxval(AT_EXECFN), stack) + 1;
  return {static_data_near(reinterpret_cast<std::uintptr_t>(&dl_iterate_phdr)),
          static_data_near(getauxval(AT_BASE)),
          static_data_near(reinterpret_cast<std::uintptr_t>(&heap_has_started)),
          pages_of(reinterpret_cast<void*>(pthread_self()), kPageBytes),
          PageRange::covering(stack, top - stack)};
}

bool has_sanitizer() { return &__sanitizer_get_heap_size != nullptr; }

// AddressSanitizer would refuse to run behind any preloaded library.
FARHEAP_EXPORT(const char*, __asan_default_options) { return "verify_asan_link_order=0"; }

bool maps_without_libc() {
  // The program comes first. Go's linker gives it a note, which may lie among others.
  return 1 ==
         dl_iterate_phdr(
             [](dl_phdr_info* program, std::size_t, void*) {
               constexpr std::string_view kGoBuildId{"\4\0\0\0Go\0\0", 8};
               for (const auto& segment : Segments{program->dlpi_phdr, program->dlpi_phnum}) {
                 const std::string_view bytes{
                     reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr), segment.p_filesz};
                 if (segment.p_type == PT_NOTE && bytes.find(kGoBuildId) != std::string_view::npos) return 1;
               }
               return 2;
             },
             nullptr);
}

}  // namespace farheap
