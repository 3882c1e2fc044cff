#include "transport/client/spill_backend.h"

#include <fcntl.h>

#include <cinttypes>

#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {

SpillBackend::SpillBackend(NodeId id, BackendContext& context, std::string directory)
    : Backend(id, context), path_(std::move(directory)), files_(context.mailbox) {
  // Before the program can change its own directory. `connect` reports a failure.
  static_cast<void>(open_directory());
  post({.kind = NodeEvent::Kind::kListed, .text = path_, .standing = Standing::kSpill});
}

Status SpillBackend::open_directory() {
  if (!directory_.valid()) directory_.reset(::open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  return directory_.valid() ? Status{} : system_failure("open the spill directory " + path_);
}

Result<std::unique_ptr<Channel>> SpillBackend::connect() {
  if (Status opened = open_directory(); !opened.ok()) return opened;
  return files_.open_channel();
}

Descriptor SpillBackend::create_file() const {
  constexpr mode_t kOwnerOnly = 0600;
  Descriptor file(::openat(directory_.get(), ".", O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, kOwnerOnly));
  if (file.valid() || errno != EOPNOTSUPP) return file;
  const std::string name = format_text(".farheap-%016" PRIx64, random_value<std::uint64_t>());
  file.reset(::openat(directory_.get(), name.c_str(), O_CREAT | O_RDWR | O_EXCL | O_CLOEXEC, kOwnerOnly));
  if (file.valid()) ::unlinkat(directory_.get(), name.c_str(), 0);
  return file;
}

// The blocks are reserved now, so that a full disk shows as a refusal and not as a failed write.
Result<RemoteArea> SpillBackend::grant(std::uint64_t bytes) {
  Descriptor file = create_file();
  const auto size = static_cast<off_t>(bytes);
  const bool sized = file.valid() && (::fallocate(file.get(), 0, 0, size) == 0 ||
                                      (errno == EOPNOTSUPP && ::ftruncate(file.get(), size) == 0));
  if (!sized) {
    const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return system_failure("make a file in the spill directory " + path_,
                          full ? Error::kNoRoom : Error::kSystem);
  }
  // The pager reads ahead for itself.
  ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
  files_.add(next_id_, std::move(file));
  return RemoteArea{.id = next_id_++, .bytes = bytes};
}

}  // namespace farheap
