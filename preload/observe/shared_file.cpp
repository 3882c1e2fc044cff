#include "preload/observe/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "transport/os/system_error.h"

namespace farheap {

Result<SharedFile> SharedFile::create(const char* name, std::size_t bytes) {
  Descriptor file{memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file.valid() || fchmod(file.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return system_failure("create shared memory");
  }
  return adopt(std::move(file), bytes);
}

Result<SharedFile> SharedFile::adopt(Descriptor file, std::size_t bytes) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || static_cast<std::size_t>(status.st_size) != bytes) {
    return Status{Error::kMalformed, "cannot map shared memory: it has the wrong size"};
  }
  Mapping mapping = Mapping::of_file(file.get(), 0, bytes, /*writable=*/true);
  if (!mapping.valid()) return system_failure("map shared memory");
  return SharedFile{std::move(file), std::move(mapping)};
}

}  // namespace farheap
