#include "transport/client/disk_backend.h"

#include "transport/channels/disk/disk_channel.h"
#include "transport/channels/disk/spill_directory.h"

namespace farheap {

DiskBackend::DiskBackend(NodeId id, BackendContext& context, Settings settings)
    : Backend(id, context), settings_(std::move(settings)), directory_(settings_.spill_directory) {
  const bool for_drains_only = directory_.empty() && !settings_.remote.empty();
  post({.kind = NodeEvent::Kind::kListed,
        .text = directory_.empty() ? "this host's disk" : directory_,
        .standing = for_drains_only ? Standing::kStandby : Standing::kSpill});
}

Status DiskBackend::open_file() {
  const Result<std::string> directory = choose_spill_directory(settings_);
  if (!directory.ok()) return directory.status();
  const Result<PageCipher*> cipher = context().sealing.for_disk();
  if (!cipher.ok()) return cipher.status();
  Result<std::unique_ptr<DiskFile>> file = DiskFile::create({.directory = *directory, .cipher = *cipher});
  if (!file.ok()) return file.status();
  file_ = std::move(*file);
  directory_ = *directory;
  post({.kind = NodeEvent::Kind::kListed, .text = directory_, .standing = Standing::kSpill});
  return {};
}

Result<std::unique_ptr<Channel>> DiskBackend::connect() {
  if (file_ == nullptr) {
    if (Status opened = open_file(); !opened.ok()) return opened;
  }
  return make_disk_channel(*file_);
}

Result<RemoteArea> DiskBackend::grant(std::uint64_t bytes) {
  Result<RemoteArea> area = file_->grant(bytes);
  if (area.ok() && !std::exchange(announced_, true)) announce();
  return area;
}

// A user who named both nodes and a directory knows already.
void DiskBackend::announce() const {
  if (settings_.remote.empty()) {
    log_line("no node is named, so pages go to a file in %s. A node in FARHEAP_REMOTE is faster",
             directory_.c_str());
  } else if (settings_.spill_directory.empty()) {
    log_line("a node is being drained and no other has room, so pages go to a file in %s",
             directory_.c_str());
  }
}

}  // namespace farheap
