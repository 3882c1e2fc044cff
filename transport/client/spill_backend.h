// Keeps slabs in the spill directory, each in a file with no name, so that nothing outlives the processes
// that hold it. Only the control thread calls it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "transport/client/backend.h"
#include "transport/client/spill_files.h"

namespace farheap {

class SpillBackend final : public Backend {
 public:
  SpillBackend(NodeId id, BackendContext& context, std::string directory);

  void step() override { files_.run(); }

 private:
  Result<std::unique_ptr<Channel>> connect() override;
  Result<RemoteArea> grant(std::uint64_t bytes) override;
  void release(const RemoteArea& area) override { files_.remove(area.id); }

  Status open_directory();
  Descriptor create_file() const;

  std::string path_;
  Descriptor directory_;
  SpillFiles files_;
  std::uint64_t next_id_ = 1;
};

}  // namespace farheap
