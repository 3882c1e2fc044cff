#include "preload/agent/kernel/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "transport/os/system_error.h"

namespace farheap {

Result<SharedFile> SharedFile::create(const char* name, std::size_t bytes, bool others_write) {
  SharedFile shared{.file = Descriptor{memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)}};
  const int file = shared.file.get();
  if (file >= 0 && ftruncate(file, static_cast<off_t>(bytes)) == 0)
    shared.mapping = Mapping::of_file(file, 0, bytes, /*writable=*/true);
  if (!shared.mapping.valid() ||
      fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | (others_write ? 0 : F_SEAL_FUTURE_WRITE)) != 0)
    return system_failure("create shared memory");
  return shared;
}

}  // namespace farheap
