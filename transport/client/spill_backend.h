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
  void acquire() override {}  // The directory is open from the start.
  Result<std::vector<Descriptor>> prepare_child() override;
  Status become_child(std::vector<Descriptor>* descriptors) override;

 private:
  Result<std::unique_ptr<Channel>> connect() override;
  Result<RemoteArea> grant(std::uint64_t bytes) override;
  void release(const RemoteArea& area) override { files_.remove(area.id); }
  std::vector<std::uint64_t> unshared_slabs() override;

  Status open_directory();
  Descriptor create_file() const;
  void forget_departed_kin();

  std::string path_;
  Descriptor directory_;
  SpillFiles files_;
  // One end of a socket pair for each fork that shared files. A process passes its ends on to its
  // children, so when all the other ends have closed, nobody else holds its files.
  std::vector<Descriptor> kin_;
  std::uint64_t next_id_ = 1;
};

}  // namespace farheap
