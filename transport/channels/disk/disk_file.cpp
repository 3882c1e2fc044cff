#include "transport/channels/disk/disk_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <cinttypes>
#include <cstring>

#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

Descriptor create_unnamed(const std::string& directory) {
  constexpr mode_t kOwnerOnly = 0600;
  constexpr int kFlags = O_RDWR | O_EXCL | O_CLOEXEC;
  Descriptor file(::open(directory.c_str(), O_TMPFILE | kFlags, kOwnerOnly));
  if (file.valid() || errno != EOPNOTSUPP) return file;
  const std::string path = directory + format_text("/.farheap-%016" PRIx64, random_value<std::uint64_t>());
  file.reset(::open(path.c_str(), O_CREAT | kFlags, kOwnerOnly));
  if (file.valid()) ::unlink(path.c_str());
  return file;
}

}  // namespace

Result<std::unique_ptr<DiskFile>> DiskFile::create(const DiskOptions& options) {
  Descriptor file = create_unnamed(options.directory);
  if (!file.valid()) return system_failure("make a file in the spill directory " + options.directory);
  return std::unique_ptr<DiskFile>(new DiskFile(options, std::move(file)));
}

DiskFile::DiskFile(const DiskOptions& options, Descriptor file)
    : directory_(options.directory),
      cipher_(options.cipher),
      trailer_bytes_(cipher_ != nullptr ? cipher_->record_bytes() - kPageBytes : 0),
      file_(std::move(file)),
      direct_(options.direct && ::fcntl(file_.get(), F_SETFL, O_DIRECT) == 0) {
  CHECK(trailer_bytes_ <= kPageBytes);
  // The pager reads ahead for itself.
  ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_RANDOM);
}

Result<RemoteArea> DiskFile::grant(std::uint64_t bytes) {
  Extent extent{.bytes = bytes};
  if (trailer_bytes_ > 0) {
    Result<Mapping> trailers = Mapping::anonymous(bytes / kPageBytes * trailer_bytes_);
    if (!trailers.ok()) return trailers.status();
    extent.trailers = std::move(*trailers);
  }
  const std::uint64_t offset = find_gap(bytes);
  if (!reserve(offset, bytes)) {
    const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    Status failure = system_failure("grow a file in the spill directory " + directory_,
                                    full ? Error::kNoRoom : Error::kSystem);
    punch(offset, bytes);  // A failed fallocate keeps the blocks that it did get.
    return failure;
  }
  file_bytes_ = std::max(file_bytes_, offset + bytes);
  const std::lock_guard lock(mutex_);
  extents_.emplace(offset, std::move(extent));
  return RemoteArea{.id = next_id_++, .bytes = bytes, .address = offset, .takes_atomics = false};
}

std::uint64_t DiskFile::find_gap(std::uint64_t bytes) const {
  std::uint64_t end = 0;
  for (const auto& [offset, extent] : extents_) {
    if (offset - end >= bytes) break;
    end = offset + extent.bytes;
  }
  return end;
}

// The blocks are taken now, so that a full disk shows as a refusal and not as a failed write. Sets errno.
bool DiskFile::reserve(std::uint64_t offset, std::uint64_t bytes) {
  // Asked first, since passing the limit also raises SIGXFSZ.
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  // Likewise, so as not to fill the disk for a moment under other programs. A size of zero means unknown.
  struct statvfs disk{};
  if (::fstatvfs(file_.get(), &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < bytes) {
    errno = ENOSPC;
    return false;
  }
  if (::fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) == 0) return true;
  return errno == EOPNOTSUPP &&
         ::ftruncate(file_.get(), static_cast<off_t>(std::max(file_bytes_, offset + bytes))) == 0;
}

// Where the file system cannot do it, the blocks wait for the next area.
void DiskFile::punch(std::uint64_t offset, std::uint64_t bytes) {
  ::fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(bytes));
}

void DiskFile::release(const RemoteArea& area) {
  punch(area.address, area.bytes);
  const std::lock_guard lock(mutex_);
  extents_.erase(area.address);
}

// Under the lock.
std::byte* DiskFile::trailer_of(const RemoteArea& area, std::uint64_t page) {
  const auto extent = extents_.find(area.address);
  CHECK(extent != extents_.end() && page < extent->second.bytes / kPageBytes);
  return extent->second.trailers.data() + page * trailer_bytes_;
}

// Each trailer spills onto the buffer's next page, and is saved before that page is filled.
bool DiskFile::write(const RemoteArea& area, std::uint64_t first_page, std::span<std::byte* const> frames,
                     std::byte* buffer) {
  for (std::size_t index = 0; index < frames.size(); ++index) {
    std::byte* const record = buffer + index * kPageBytes;
    if (cipher_ == nullptr) {
      std::memcpy(record, frames[index], kPageBytes);
      continue;
    }
    cipher_->seal(frames[index], record);
    const std::lock_guard lock(mutex_);
    std::memcpy(trailer_of(area, first_page + index), record + kPageBytes, trailer_bytes_);
  }
  return transfer(Opcode::kWrite, area.address + first_page * kPageBytes,
                  {buffer, frames.size() * kPageBytes});
}

// From the last page to the first, so that each trailer is put back over a page that is done with.
bool DiskFile::read(const RemoteArea& area, std::uint64_t first_page, std::span<std::byte* const> frames,
                    std::byte* buffer) {
  if (!transfer(Opcode::kRead, area.address + first_page * kPageBytes, {buffer, frames.size() * kPageBytes}))
    return false;
  for (std::size_t index = frames.size(); index-- > 0;) {
    std::byte* const record = buffer + index * kPageBytes;
    if (cipher_ == nullptr) {
      std::memcpy(frames[index], record, kPageBytes);
      continue;
    }
    std::unique_lock lock(mutex_);
    std::memcpy(record + kPageBytes, trailer_of(area, first_page + index), trailer_bytes_);
    lock.unlock();
    cipher_->open_or_fill(record, frames[index]);
  }
  return true;
}

bool DiskFile::transfer(Opcode opcode, std::uint64_t offset, std::span<std::byte> bytes) {
  const int file = file_.get();
  bool direct = direct_.load(std::memory_order_relaxed);
  for (std::size_t done = 0; done < bytes.size();) {
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t moved = opcode == Opcode::kWrite ? ::pwrite(file, &bytes[done], bytes.size() - done, at)
                                                   : ::pread(file, &bytes[done], bytes.size() - done, at);
    if (moved > 0) {
      done += moved;
    } else if (moved < 0 && errno == EINVAL && direct && ::fcntl(file, F_SETFL, 0) == 0) {
      // The file system took the flag, but wants larger blocks.
      direct = false;
      direct_.store(false, std::memory_order_relaxed);
    } else {
      return false;
    }
  }
  if (direct) return true;
  if (opcode == Opcode::kWrite && ::fdatasync(file) != 0) return false;
  // The whole file: the cache may hold these pages in larger units, and drops only whole ones.
  ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  return true;
}

}  // namespace farheap
