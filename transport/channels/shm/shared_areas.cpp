#include "transport/channels/shm/shared_areas.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

// A mapping past the end of its file raises SIGBUS, so the file must cover the area and never shrink.
Status check_file(int file, const RemoteArea& area) {
  if (file < 0) return {Error::kSystem, "no descriptor is left for its memory; raise `ulimit -n`"};
  struct stat facts{};
  const int seals = ::fcntl(file, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file, &facts) != 0 ||
      area.address % kPageBytes != 0 || area.bytes > static_cast<std::uint64_t>(facts.st_size) ||
      area.address > facts.st_size - area.bytes) {
    return {Error::kMalformed, "it passed a file that does not hold the memory that it granted"};
  }
  return {};
}

}  // namespace

Result<RemoteArea> SharedAreas::add_slab(RemoteArea area, std::uint64_t file_id, Descriptor file) {
  const auto known = files_.find(file_id);
  const int number = known != files_.end() ? known->second.descriptor.get() : file.get();
  if (Status status = check_file(number, area); !status.ok()) return status;
  Result<RemoteArea> added = add({.area = area, .file = number, .file_id = file_id});
  if (!added.ok()) return added;
  File& entry = files_[file_id];
  if (entry.slabs++ == 0) entry.descriptor = std::move(file);
  return added;
}

Result<RemoteArea> SharedAreas::add_region(RemoteArea area, const Descriptor& file) {
  if (Status status = check_file(file.get(), area); !status.ok()) return status;
  Mapping mapping = Mapping::of_file(file.get(), area.address, area.bytes, area.writable);
  if (!mapping.valid()) return system_failure("map the region");
  return add({.area = area, .mapping = std::move(mapping)});
}

Result<RemoteArea> SharedAreas::add(Place added) {
  if (free_keys_.empty()) {
    const std::uint32_t key = key_count_.load(std::memory_order_relaxed);
    if (key == kMaxAreas)
      return Status{Error::kBusy, format_text("a session holds at most %zu areas", kMaxAreas)};
    if (key % kPlacesPerChunk == 0) chunks_[key / kPlacesPerChunk] = std::make_unique<Chunk>();
    key_count_.store(key + 1, std::memory_order_release);  // Publishes the chunk to the acquire in find().
    free_keys_.push_back(key);
  }
  const std::uint32_t key = free_keys_.back();
  free_keys_.pop_back();
  added.area.key = key;
  place(key) = std::move(added);
  return place(key).area;
}

void SharedAreas::remove(const RemoteArea& area) {
  if (find(area) == nullptr) return;
  const std::uint32_t key = area.key;
  const Place removed = std::exchange(place(key), {});
  free_keys_.push_back(key);
  if (!removed.mapping.valid() && --files_[removed.file_id].slabs == 0) files_.erase(removed.file_id);
}

const SharedAreas::Place* SharedAreas::find(const RemoteArea& area) const {
  if (area.id == 0 || area.key >= key_count_.load(std::memory_order_acquire)) return nullptr;
  const Place& found = place(area.key);
  return found.area.id == area.id ? &found : nullptr;
}

}  // namespace farheap
