// Keeps slabs in a file of the spill directory. Nothing is opened or started before the store first wants
// room there. Only the control thread calls it.
#pragma once

#include <memory>
#include <string>

#include "transport/channels/disk/disk_file.h"
#include "transport/client/backend.h"

namespace farheap {

class DiskBackend final : public Backend {
 public:
  DiskBackend(NodeId id, BackendContext& context, Settings settings);

  void step() override {}

 private:
  Result<std::unique_ptr<Channel>> connect() override;
  Result<RemoteArea> grant(std::uint64_t bytes) override;
  void release(const RemoteArea& area) override { file_->release(area); }
  void annotate(NodeEvent& event) const override { event.record_bytes = kPageBytes; }

  Status open_file();
  void announce() const;

  Settings settings_;
  std::string directory_;
  std::unique_ptr<DiskFile> file_;
  bool announced_ = false;
};

}  // namespace farheap
