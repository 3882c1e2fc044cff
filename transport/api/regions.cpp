#include "transport/api/regions.h"

#include <atomic>
#include <cinttypes>

#include "core/settings/text.h"

namespace farheap::api {
namespace {

constexpr unsigned kBothRoutes = FARHEAP_CPU_ATOMICS | FARHEAP_NIC_ATOMICS;
constexpr unsigned kKnownFlags =
    FARHEAP_CREATE | FARHEAP_EXCLUSIVE | FARHEAP_READ_ONLY | FARHEAP_KEEP | kBothRoutes;

// Shared by all queues, so that one queue's id means nothing to another. Relaxed: it orders nothing.
constinit std::atomic<std::uint64_t> next_id{1};

Result<RegionRequest> make_request(std::string_view name, std::uint64_t bytes, unsigned flags,
                                   Scheme scheme) {
  const auto has = [flags](unsigned wanted) { return (flags & wanted) == wanted; };
  if ((flags & ~kKnownFlags) != 0) return Status{Error::kInvalid, format_text("unknown flags %#x", flags)};
  if (has(kBothRoutes))
    return Status{Error::kInvalid, "a region takes atomics from CPUs or from the NIC, not both"};
  if (has(FARHEAP_EXCLUSIVE) && !has(FARHEAP_CREATE)) {
    return Status{Error::kInvalid, "FARHEAP_EXCLUSIVE needs FARHEAP_CREATE"};
  }
  RegionRequest request{.name = std::string{name}, .read_only = has(FARHEAP_READ_ONLY), .bytes = bytes};
  if (has(FARHEAP_CREATE))
    request.mode = has(FARHEAP_EXCLUSIVE) ? RegionMode::kCreate : RegionMode::kOpenOrCreate;
  if (has(FARHEAP_KEEP)) request.lifetime = RegionLifetime::kUntilRemoved;
  if (has(FARHEAP_NIC_ATOMICS) || (scheme == Scheme::kRdma && !has(FARHEAP_CPU_ATOMICS))) {
    request.atomics = AtomicRoute::kNic;
  }
  return request;
}

}  // namespace

Result<farheap_region> Regions::open(std::string_view name, std::uint64_t bytes, unsigned flags,
                                     Instant deadline) {
  const Result<RegionRequest> request = make_request(name, bytes, flags, session_.url().scheme);
  if (!request.ok()) return request.status();
  const Result<OpenedRegion> region = session_.open_region(*request, deadline);
  if (!region.ok()) return region.status();
  if (region->area.bytes < bytes) {
    session_.release(region->area);
    return Status{Error::kOutOfRange,
                  format_text("region %s has %" PRIu64 " bytes, not the %" PRIu64 " that were asked for",
                              in_quotes(name).c_str(), region->area.bytes, bytes)};
  }
  const std::uint64_t id = next_id.fetch_add(1, std::memory_order_relaxed);
  by_id_[id] = {.area = region->area, .name = in_quotes(name)};
  return farheap_region{
      .id = id,
      .bytes = region->area.bytes,
      .created = region->created,
      .atomics = region->atomics == AtomicRoute::kNic ? FARHEAP_NIC_ATOMICS : FARHEAP_CPU_ATOMICS};
}

Status Regions::close(std::uint64_t id) {
  const OpenRegion* const region = find(id);
  if (region == nullptr)
    return {Error::kInvalid, format_text("region %" PRIu64 " is not open on this queue", id)};
  if (region->unfinished > 0) {
    return {Error::kBusy,
            format_text("region %s has unfinished instructions; collect their completions first",
                        region->name.c_str())};
  }
  session_.release(region->area);
  by_id_.erase(id);
  return {};
}

OpenRegion* Regions::find(std::uint64_t id) {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? &found->second : nullptr;
}

}  // namespace farheap::api
