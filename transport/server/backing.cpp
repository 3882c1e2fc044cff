#include "transport/server/backing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr int kMadviseCollapse = 25;  // Linux 6.1; Debian 12's libc has no name for it.

}  // namespace

Result<std::shared_ptr<MemoryFile>> MemoryFile::create(std::uint64_t id) {
  Result<Descriptor> file =
      own_descriptor(::memfd_create("farheap", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create a memory file");
  if (!file.ok()) return file.status();
  // The mode stops another user from reopening a read-only grant for writing through /proc.
  if (::fcntl(file->get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
      ::fchmod(file->get(), S_IRUSR) != 0) {
    return system_failure("seal a memory file");
  }
  return std::make_shared<MemoryFile>(MemoryFile{.descriptor = std::move(*file), .id = id});
}

bool MemoryFile::available() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

Result<Descriptor> MemoryFile::share(bool writable) const {
  if (writable) return duplicate(descriptor.get());
  const std::string path = format_text("/proc/thread-self/fd/%d", descriptor.get());
  return own_descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC),
                        "open a region for reading through /proc");
}

Result<std::shared_ptr<Backing>> Backing::create(std::uint64_t bytes, std::shared_ptr<MemoryFile> file) {
  auto backing = std::make_shared<Backing>();
  bytes = round_up(bytes, kPageBytes);
  if (file == nullptr) {
    Result<Mapping> mapping = Mapping::anonymous(bytes);
    if (!mapping.ok()) return mapping.status();
    backing->mapping_ = std::move(*mapping);
  } else {
    const std::uint64_t offset = round_up(file->bytes, kStepBytes);
    if (::ftruncate(file->descriptor.get(), static_cast<off_t>(offset + bytes)) != 0) {
      return system_failure("grow a memory file", Error::kNoRoom);
    }
    file->bytes = offset + bytes;
    backing->mapping_ = Mapping::of_file_aligned(file->descriptor.get(), offset, bytes, kStepBytes);
    if (!backing->mapping_.valid()) return system_failure("map a memory file", Error::kNoRoom);
    backing->file_offset_ = offset;
    backing->file_ = std::move(file);
  }
  ::madvise(backing->mapping_.data(), bytes, MADV_HUGEPAGE);
  ::madvise(backing->mapping_.data(), bytes, MADV_DONTDUMP);  // It holds other people's secrets.
  return backing;
}

bool Backing::prepare_step() {
  const std::size_t step = std::min(kStepBytes, bytes().size() - prepared_bytes_);
  std::byte* const start = mapping_.data() + prepared_bytes_;
  if (file_ != nullptr && step == kStepBytes) {
    // Clients copy several times faster to and from a huge page. Memory files get none unasked on most
    // hosts, but a range with one page in it can be collapsed into one.
    ::madvise(start, kPageBytes, MADV_POPULATE_WRITE);
    ::madvise(start, step, kMadviseCollapse);
  }
  const bool supplied = ::madvise(start, step, MADV_POPULATE_WRITE) == 0;
  prepared_bytes_ += step;
  if (supplied && prepared_bytes_ < bytes().size()) return true;
  allocation_.store(supplied ? Allocation::kComplete : Allocation::kFailed, std::memory_order_release);
  return false;
}

bool Backing::discard_step() {
  const std::size_t step = std::min(kStepBytes, bytes().size() - discarded_bytes_);
  ::madvise(mapping_.data() + discarded_bytes_, step, file_ != nullptr ? MADV_REMOVE : MADV_DONTNEED);
  discarded_bytes_ += step;
  return discarded_bytes_ < bytes().size();
}

}  // namespace farheap
