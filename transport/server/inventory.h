// The node's memory: how much is lent, and the names of regions. Used under the node's lock.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "transport/server/area.h"
#include "transport/server/memory_worker.h"

namespace farheap {

class Inventory {
 public:
  // Keeps the memory figures of `stats`. `in_files` makes regions shareable with clients on this host.
  // `wakeup` is signalled when the allocation of a slab in a file has ended, and when a drain loses its last
  // slab.
  Inventory(NodeStats& stats, bool in_files, Wakeup& wakeup)
      : stats_(stats), in_files_(in_files), wakeup_(wakeup), worker_(wakeup) {}

  Status start() { return worker_.start(); }
  // From here on nothing is emptied: a client on this host may outlive the node, and must not read zeros.
  void stop() { worker_.stop(); }
  bool in_files() const { return in_files_; }

  // An area counts as used until its last reference goes, which must be before the inventory does.
  // A slab goes in `file`, which is made if it has expired, or in private memory if that is null.
  Result<std::shared_ptr<Area>> create_slab(std::uint64_t bytes, std::weak_ptr<MemoryFile>* file);
  Result<std::shared_ptr<Area>> create_region(const RegionRequest& request, std::uint64_t creator);

  std::shared_ptr<Area> find_region(const std::string& name) const;
  void remove_name(const Area& region);

  // What the living regions that a session made take.
  std::uint64_t region_bytes_of(std::uint64_t creator) const;

 private:
  Status check_room(std::uint64_t bytes) const;
  Result<std::shared_ptr<Area>> create(Area area, std::shared_ptr<MemoryFile> file);
  void account(const Area& area, int sign);

  NodeStats& stats_;
  bool in_files_;
  std::uint64_t last_id_ = 0;
  Wakeup& wakeup_;
  MemoryWorker worker_;
  std::map<std::uint64_t, std::uint64_t> region_bytes_by_creator_;
  std::map<std::string, std::shared_ptr<Area>> regions_;
};

inline bool is_reserved(std::string_view region_name) {
  return region_name.starts_with(kReservedRegionPrefix);
}

}  // namespace farheap
