#include "transport/server/inventory.h"

#include "core/settings/quantities.h"
#include "transport/wire/limits.h"

namespace farheap {

Status Inventory::check_room(std::uint64_t bytes) const {
  const std::uint64_t free_bytes = stats_.capacity_bytes - stats_.used_bytes;
  if (bytes <= round_down(free_bytes, kPageBytes)) return {};
  return {Error::kNoRoom,
          format_text("it has %s free of %s, and %s was asked for; add a node or raise --capacity",
                      format_size(free_bytes).c_str(), format_size(stats_.capacity_bytes).c_str(),
                      format_size(bytes).c_str())};
}

Result<std::shared_ptr<Area>> Inventory::create_slab(std::uint64_t bytes, std::weak_ptr<MemoryFile>* file) {
  if (Status room = check_room(bytes); !room.ok()) return room;
  std::shared_ptr<MemoryFile> home = file != nullptr ? file->lock() : nullptr;
  if (file != nullptr && home == nullptr) {
    const Result<std::shared_ptr<MemoryFile>> created = MemoryFile::create(++last_id_);
    if (!created.ok()) return created.status();
    *file = home = *created;
  }
  return create({.bytes = bytes}, std::move(home));
}

Result<std::shared_ptr<Area>> Inventory::create_region(const RegionRequest& request, std::uint64_t creator) {
  if (request.bytes == 0) return Status{Error::kInvalid, "a region cannot be empty; give it a size"};
  if (regions_.contains(request.name)) {
    return Status{Error::kExists,
                  "a region named '" + request.name + "' exists; open it or choose another name"};
  }
  if (stats_.regions >= kMaxRegions) {
    return Status{Error::kBusy, format_text("it has its limit of %zu regions; remove some", kMaxRegions)};
  }
  if (Status room = check_room(request.bytes); !room.ok() && !is_reserved(request.name)) return room;
  const Result<std::shared_ptr<MemoryFile>> file =
      in_files_ ? MemoryFile::create(++last_id_) : std::shared_ptr<MemoryFile>{};
  if (!file.ok()) return file.status();
  Result<std::shared_ptr<Area>> region = create({.bytes = request.bytes,
                                                 .is_region = true,
                                                 .name = request.name,
                                                 .atomics = request.atomics,
                                                 .lifetime = request.lifetime,
                                                 .creator = creator},
                                                *file);
  if (region.ok()) regions_[request.name] = *region;
  return region;
}

Result<std::shared_ptr<Area>> Inventory::create(Area area, std::shared_ptr<MemoryFile> file) {
  const Result<std::shared_ptr<Backing>> backing = Backing::create(area.bytes, std::move(file));
  if (!backing.ok()) return backing.status();
  area.id = ++last_id_;
  area.backing = *backing;
  account(area, +1);
  worker_.prepare(area.backing, !area.is_region && area.backing->file() != nullptr);
  return std::shared_ptr<Area>{new Area{std::move(area)}, [this](Area* unused) {
                                 const std::unique_ptr<Area> gone{unused};
                                 account(*gone, -1);
                                 worker_.discard(std::move(gone->backing));
                               }};
}

void Inventory::account(const Area& area, int sign) {
  if (is_reserved(area.name)) return;
  const std::uint64_t change = sign * area.backing->bytes().size();
  stats_.used_bytes += change;
  (area.is_region ? stats_.regions : stats_.slabs) += sign;
  if (stats_.draining && stats_.slabs == 0) wakeup_.signal();
  if (!area.is_region) return;
  stats_.region_bytes += change;
  if ((region_bytes_by_creator_[area.creator] += change) == 0) region_bytes_by_creator_.erase(area.creator);
}

std::shared_ptr<Area> Inventory::find_region(const std::string& name) const {
  const auto found = regions_.find(name);
  return found != regions_.end() ? found->second : nullptr;
}

void Inventory::remove_name(const Area& region) {
  // The name may have passed to a newer region.
  const auto found = regions_.find(region.name);
  if (found != regions_.end() && found->second.get() == &region) regions_.erase(found);
}

std::uint64_t Inventory::region_bytes_of(std::uint64_t creator) const {
  const auto found = region_bytes_by_creator_.find(creator);
  return found != region_bytes_by_creator_.end() ? found->second : 0;
}

}  // namespace farheap
