// One file with no name that holds areas of pages, and stays out of the page cache, which would count
// against the job's cap. Every call may wait for the disk. One thread grants and releases; any may read
// and write.
//
// A sealed page keeps its 4096 bytes aligned in the file. The rest of its record, the trailer, stays in RAM.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "core/store/transfer/staged_channel.h"
#include "transport/os/descriptor.h"
#include "transport/os/mapping.h"

namespace farheap {

struct DiskOptions {
  std::string directory;
  PageCipher* cipher = nullptr;  // May be null. Several threads call it at once, and it outlives the file.
  bool direct = true;            // Try O_DIRECT. Without it, each write is flushed and the cache dropped.
};

class DiskFile {
 public:
  static Result<std::unique_ptr<DiskFile>> create(const DiskOptions& options);

  // kNoRoom if the disk is full, or the file would pass RLIMIT_FSIZE. What an area holds at first is
  // arbitrary.
  Result<RemoteArea> grant(std::uint64_t bytes);
  // No read or write of the area may be under way.
  void release(const RemoteArea& area);

  // These move `frames` from or to adjacent pages of the area, from `first_page` on. They work in `buffer`,
  // which is aligned and has one page more than there are frames. A page that does not open reads as filler.
  bool write(const RemoteArea& area, std::uint64_t first_page, std::span<std::byte* const> frames,
             std::byte* buffer);
  bool read(const RemoteArea& area, std::uint64_t first_page, std::span<std::byte* const> frames,
            std::byte* buffer);

  int descriptor() const { return file_.get(); }

 private:
  struct Extent {
    std::uint64_t bytes = 0;
    Mapping trailers;
  };

  DiskFile(const DiskOptions& options, Descriptor file);
  std::uint64_t find_gap(std::uint64_t bytes) const;
  bool reserve(std::uint64_t offset, std::uint64_t bytes);
  void punch(std::uint64_t offset, std::uint64_t bytes);
  std::byte* trailer_of(const RemoteArea& area, std::uint64_t page);
  bool transfer(Opcode opcode, std::uint64_t offset, std::span<std::byte> bytes);

  std::string directory_;
  PageCipher* cipher_;
  std::size_t trailer_bytes_;
  Descriptor file_;
  std::atomic<bool> direct_ = false;  // Orders nothing.
  std::uint64_t file_bytes_ = 0;
  std::uint64_t next_id_ = 1;

  std::mutex mutex_;  // For trailers, and to change `extents_`. Never held while waiting for the disk.
  std::map<std::uint64_t, Extent> extents_;  // By offset, which is the area's `address`.
};

}  // namespace farheap
