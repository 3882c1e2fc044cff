#include "transport/server/lender.h"

#include "core/settings/quantities.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

Status no_such_region(const std::string& name) {
  return {Error::kNotFound, "it has no region named '" + name + "'; create it first"};
}

Status check_name(const std::string& name) {
  if (!name.empty() && name.size() <= kMaxNameBytes) return {};
  return {Error::kInvalid, format_text("a region's name takes 1 to %zu bytes", kMaxNameBytes)};
}

Status reserved_name() {
  return {Error::kDenied, "regions whose names start with '" + std::string{kReservedRegionPrefix} +
                              "' are the node's own, and writing to one takes the admin key"};
}

bool takes_atomics(const Tenant& tenant, const Area& area) {
  const bool by_nic = tenant.profile.medium == wire::Medium::kVerbs;
  if (by_nic && !tenant.profile.domain->has_atomics()) return false;
  return !area.is_region || by_nic == (area.atomics == AtomicRoute::kNic);
}

}  // namespace

Status Lender::check_room(const Tenant& tenant, std::uint64_t bytes) const {
  if (stats_.draining) return {Error::kNoRoom, "it is being drained; use another node"};
  const std::uint64_t taken = tenant.slab_bytes + inventory_.region_bytes_of(tenant.id());
  if (stats_.quota_bytes == 0 || (bytes <= stats_.quota_bytes && taken <= stats_.quota_bytes - bytes))
    return {};
  return {Error::kNoRoom,
          format_text("its quota for each client is %s, and this one has %s and asks for %s; raise --quota",
                      format_size(stats_.quota_bytes).c_str(), format_size(taken).c_str(),
                      format_size(bytes).c_str())};
}

Result<Grant> Lender::grant_slab(Tenant& tenant, std::uint64_t bytes) {
  if (bytes < kMinSlabBytes || bytes > kMaxSlabBytes || bytes % kPageBytes != 0) {
    return Status{Error::kInvalid, "a slab is a whole number of pages, from " + format_size(kMinSlabBytes) +
                                       " to " + format_size(kMaxSlabBytes)};
  }
  if (Status room = check_room(tenant, bytes); !room.ok()) return room;
  const bool in_file = tenant.profile.medium == wire::Medium::kFiles;
  const Result<std::shared_ptr<Area>> slab =
      inventory_.create_slab(bytes, in_file ? &tenant.slab_file : nullptr);
  if (!slab.ok()) return slab.status();
  return lend(tenant, *slab, true);
}

Result<Grant> Lender::open_region(Tenant& tenant, const RegionRequest& request, bool is_admin) {
  if (Status status = check_name(request.name); !status.ok()) return status;
  if (request.mode > RegionMode::kOpenOrCreate || request.atomics > AtomicRoute::kNic ||
      request.lifetime > RegionLifetime::kUntilRemoved) {
    return Status{Error::kInvalid, "a region's mode, route for atomics or lifetime is unknown"};
  }
  const std::shared_ptr<Area> existing = inventory_.find_region(request.name);
  if (existing != nullptr && request.mode != RegionMode::kCreate) {
    if (is_reserved(request.name) && !request.read_only && !is_admin) return reserved_name();
    return lend(tenant, existing, !request.read_only);
  }
  if (request.mode == RegionMode::kOpen) return no_such_region(request.name);
  if (is_reserved(request.name)) return reserved_name();
  if (Status room = check_room(tenant, request.bytes); !room.ok() && existing == nullptr) return room;
  const Result<std::shared_ptr<Area>> region = inventory_.create_region(request, tenant.id());
  if (!region.ok()) return region.status();
  Result<Grant> grant = lend(tenant, *region, !request.read_only);
  if (grant.ok()) grant->terms.created = true;
  if (!grant.ok()) inventory_.remove_name(**region);
  return grant;
}

Status Lender::remove_region(const std::string& name) {
  if (Status status = check_name(name); !status.ok()) return status;
  if (is_reserved(name)) return reserved_name();
  const std::shared_ptr<Area> region = inventory_.find_region(name);
  if (region == nullptr) return no_such_region(name);
  inventory_.remove_name(*region);
  return {};
}

Result<Grant> Lender::lend(Tenant& tenant, const std::shared_ptr<Area>& area, bool writable) {
  const auto held = tenant.holdings.find(area->id);
  const bool is_new = held == tenant.holdings.end();
  if (is_new && tenant.holdings.size() >= kMaxAreas) {
    return Status{Error::kBusy, format_text("a client holds at most %zu slabs and regions", kMaxAreas)};
  }
  Holding holding = is_new ? Holding{.area = area, .grant = {.writable = false}} : held->second;
  Grant grant{.terms = {.id = area->id,
                        .bytes = area->bytes,
                        .writable = writable,
                        .takes_atomics = takes_atomics(tenant, *area),
                        .atomics = area->atomics,
                        .node_used_bytes = stats_.used_bytes}};
  if (tenant.profile.medium == wire::Medium::kFiles) {
    Result<Descriptor> file = area->backing->file()->share(writable);
    if (!file.ok()) return file.status();
    grant.file = std::move(*file);
    grant.terms.file = area->backing->file()->id;
    grant.terms.address = area->backing->file_offset();
  } else if (tenant.profile.medium == wire::Medium::kVerbs) {
    auto& exposure = writable ? holding.exposure : holding.read_only_exposure;
    if (exposure == nullptr) {
      auto exposed =
          tenant.profile.domain->expose({area->data(), area->bytes}, writable, grant.terms.takes_atomics);
      if (!exposed.ok()) return within(exposed.status(), "on the node");
      exposure = std::move(*exposed);
    }
    grant.terms.address = reinterpret_cast<std::uintptr_t>(area->data());
    grant.terms.key = exposure->region->rkey;
  }
  holding.grant = {.id = area->id,
                   .bytes = area->bytes,
                   .writable = writable || holding.grant.writable,
                   .takes_atomics = grant.terms.takes_atomics};
  tenant.holdings[area->id] = std::move(holding);
  if (is_new) ++area->holders;
  if (!area->is_region) tenant.slab_bytes += area->bytes;
  return grant;
}

void Lender::release(Tenant& tenant, std::uint64_t area) {
  const auto held = tenant.holdings.find(area);
  if (held == tenant.holdings.end()) return;
  Area& released = *held->second.area;
  --released.holders;
  if (released.is_region) {
    std::erase_if(tenant.watches, [&](const wire::Watch& watch) { return watch.area == area; });
    released.watchers.erase(tenant.id());
    if (released.holders == 0 && released.lifetime == RegionLifetime::kWhileOpen)
      inventory_.remove_name(released);
  } else {
    tenant.slab_bytes -= released.bytes;
  }
  tenant.holdings.erase(held);
}

}  // namespace farheap
