#include "transport/os/mapping.h"

#include <sys/mman.h>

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

Mapping::~Mapping() {
  if (valid()) ::munmap(bytes_.data(), bytes_.size());
}

}  // namespace farheap
