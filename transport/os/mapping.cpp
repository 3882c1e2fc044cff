#include "transport/os/mapping.h"

#include <sys/mman.h>

#include "core/base/units.h"
#include "transport/os/system_error.h"

namespace farheap {

Result<Mapping> Mapping::anonymous(std::size_t bytes) {
  void* const start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return system_failure("map memory", Error::kNoRoom);
  return Mapping{start, bytes};
}

Mapping Mapping::of_file(int file, std::uint64_t offset, std::size_t bytes, bool writable) {
  const int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
  void* const start = ::mmap(nullptr, bytes, protection, MAP_SHARED, file, static_cast<off_t>(offset));
  return start == MAP_FAILED ? Mapping{} : Mapping{start, bytes};
}

Mapping Mapping::of_file_aligned(int file, std::uint64_t offset, std::size_t bytes, std::size_t alignment) {
  void* const room =
      ::mmap(nullptr, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return {};
  const auto address = reinterpret_cast<std::uintptr_t>(room);
  const Mapping before{room, round_up(address, alignment) - address};
  Mapping wanted{before.data() + before.bytes().size(), bytes};
  const Mapping after{wanted.data() + bytes, alignment - before.bytes().size()};
  const void* const start = ::mmap(wanted.data(), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                                   static_cast<off_t>(offset));
  return start == MAP_FAILED ? Mapping{} : std::move(wanted);
}

Mapping::~Mapping() {
  if (valid()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace farheap
