// Where an shm session's slabs and regions lie: a slab in a range of one of the node's memory files, a
// region in a mapping. The session's thread changes it, and its channels' threads call `find`.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "core/channel/channel.h"
#include "transport/os/descriptor.h"
#include "transport/os/mapping.h"
#include "transport/wire/limits.h"

namespace farheap {

class SharedAreas {
 public:
  struct Place {
    RemoteArea area;  // As granted; `address` is the offset in the file.
    int file = -1;    // A slab's.
    std::uint64_t file_id = 0;
    Mapping mapping;  // A region's.
  };

  // Both return `area` with the key under which `find` knows it. `file` may be invalid if the session
  // already has a slab in it.
  Result<RemoteArea> add_slab(RemoteArea area, std::uint64_t file_id, Descriptor file);
  Result<RemoteArea> add_region(RemoteArea area, const Descriptor& file);
  void remove(const RemoteArea& area);

  // Null for an area that this session does not hold.
  const Place* find(const RemoteArea& area) const;

 private:
  static constexpr std::size_t kPlacesPerChunk = 256;
  using Chunk = std::array<Place, kPlacesPerChunk>;

  struct File {
    Descriptor descriptor;
    std::size_t slabs = 0;
  };

  Place& place(std::uint32_t key) const { return (*chunks_[key / kPlacesPerChunk])[key % kPlacesPerChunk]; }
  Result<RemoteArea> add(Place added);

  // Places never move, and a channel learns a key only after its place is filled.
  std::array<std::unique_ptr<Chunk>, kMaxAreas / kPlacesPerChunk> chunks_;
  std::atomic<std::uint32_t> key_count_{0};
  std::vector<std::uint32_t> free_keys_;
  std::map<std::uint64_t, File> files_;
};

}  // namespace farheap
