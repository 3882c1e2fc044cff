#include <algorithm>

#include "core/channel/instruction.h"
#include "transport/client/session/client_session.h"

namespace farheap {

Result<RemoteArea> ClientSession::grant_slab(std::uint64_t bytes, Instant deadline) {
  Descriptor file;
  const Result<wire::Granted> granted = call(wire::GrantSlab{.bytes = bytes}, deadline, &file);
  if (!granted.ok()) return granted.status();
  if (granted->bytes != bytes || held_.contains(granted->id)) return named(link_.fail_as_malformed());
  return admit(*granted, std::move(file), false);
}

Result<OpenedRegion> ClientSession::open_region(const RegionRequest& request, Instant deadline) {
  wire::OpenRegion message{.region = request};
  // One byte too many is enough for the node to refuse it, and keeps the frame in bounds.
  message.region.name = request.name.substr(0, kMaxNameBytes + 1);
  Descriptor file;
  const Result<wire::Granted> granted = call(message, deadline, &file);
  if (!granted.ok()) return granted.status();
  const Result<RemoteArea> area = admit(*granted, std::move(file), true);
  if (!area.ok()) return area.status();
  return OpenedRegion{.area = *area, .atomics = granted->atomics, .created = granted->created};
}

Status ClientSession::remove_region(std::string_view name, Instant deadline) {
  return call(wire::RemoveRegion{.name = std::string{name.substr(0, kMaxNameBytes + 1)}}, deadline).status();
}

Result<RemoteArea> ClientSession::admit(const wire::Granted& granted, Descriptor file, bool is_region) {
  node_.used_bytes = granted.node_used_bytes;
  Result<RemoteArea> area = RemoteArea{.id = granted.id,
                                       .bytes = granted.bytes,
                                       .address = granted.address,
                                       .key = granted.key,
                                       .writable = granted.writable,
                                       .takes_atomics = granted.takes_atomics};
  if (shared_areas_ != nullptr) {
    area = is_region ? shared_areas_->add_region(*area, file)
                     : shared_areas_->add_slab(*area, granted.file, std::move(file));
  }
  if (!area.ok()) {
    if (!held_.contains(granted.id)) link_.tell(wire::Release{.area = granted.id});
    return named(area.status());
  }
  Held& held = held_[granted.id];
  held = {.opens = held.opens + 1, .is_region = is_region};
  return area;
}

void ClientSession::release(const RemoteArea& area) {
  const std::uint64_t id = area.id;
  const auto held = held_.find(id);
  if (held == held_.end()) return;
  if (shared_areas_ != nullptr) shared_areas_->remove(area);
  if (--held->second.opens > 0) return;
  held_.erase(held);
  std::erase_if(watches_, [&](const Watching& watch) { return watch.region == id; });
  if (!broken()) link_.tell(wire::Release{.area = id});
}

// A break can swallow a release, or the reply to a grant. Either leaves the node lending what nobody uses.
Status ClientSession::settle_account(Instant deadline) {
  std::uint64_t last = 0;
  for (std::size_t listed = 0; listed <= kMaxAreas; listed += wire::AreaList::kMaxIds) {
    const Result<wire::AreaList> list = call(wire::ListAreas{.after = last}, deadline);
    if (!list.ok()) return list.status();
    for (const std::uint64_t id : list->ids) {
      if (!held_.contains(id)) link_.tell(wire::Release{.area = id});
    }
    if (list->ids.size() < wire::AreaList::kMaxIds) return check_connected();
    last = list->ids.back();
  }
  return named(link_.fail_as_malformed());
}

Status ClientSession::check_region(const RemoteArea& region) const {
  const auto held = held_.find(region.id);
  if (held == held_.end() || !held->second.is_region)
    return named({Error::kDenied, "that region is not open"});
  return check_connected();
}

Status ClientSession::watch(const RemoteArea& region, std::uint64_t offset, std::uint64_t seen,
                            std::uint64_t tag) {
  if (Status status = check_region(region); !status.ok()) return status;
  if (const Error error = check_word(region.bytes, offset); error != Error::kNone) {
    return named({error, "a watched word must be aligned to 8 bytes and lie inside its region"});
  }
  if (watches_.size() >= kMaxWatches) {
    return named({Error::kBusy, format_text("a client watches at most %zu words at once", kMaxWatches)});
  }
  if (std::ranges::count(watches_, tag, &Watching::tag) > 0)
    return named({Error::kExists, "another watch has that tag"});
  watches_.push_back({.number = ++last_watch_, .tag = tag, .region = region.id});
  link_.tell(wire::Watch{.area = region.id, .offset = offset, .seen = seen, .tag = last_watch_});
  return check_connected();
}

void ClientSession::unwatch(std::uint64_t tag) {
  const auto found = std::ranges::find(watches_, tag, &Watching::tag);
  if (found == watches_.end()) return;
  if (!broken()) link_.tell(wire::Unwatch{.tag = found->number});
  watches_.erase(found);
}

Status ClientSession::wake(const RemoteArea& region) {
  if (Status status = check_region(region); !status.ok()) return status;
  link_.tell(wire::Wake{.area = region.id});
  return check_connected();
}

std::optional<Notice> ClientSession::take_notice() {
  while (notices_.empty()) {
    const std::optional<wire::Frame> frame = link_.take_unasked();
    if (!frame) return std::nullopt;
    hear(*frame);
  }
  const Notice notice = notices_.front();
  notices_.pop_front();
  return notice;
}

void ClientSession::hear(const wire::Frame& frame) {
  if (frame.type == wire::Type::kWoken) {
    const std::optional<wire::Woken> woken = wire::decode<wire::Woken>(frame.body);
    const auto found = woken ? std::ranges::find(watches_, woken->tag, &Watching::number) : watches_.end();
    if (found == watches_.end()) return;
    notices_.push_back({.kind = Notice::Kind::kWoken, .tag = found->tag, .value = woken->value});
    watches_.erase(found);
  } else if (std::optional<wire::News> news = wire::decode<wire::News>(frame.body);
             news && frame.type == wire::Type::kNews) {
    hear_news(news->draining, std::move(news->bulletin));
    link_.tell(wire::NewsSeen{});
  }
}

void ClientSession::hear_news(bool draining, std::string bulletin) {
  node_.draining = draining;
  if (std::exchange(told_draining_, draining) != draining) {
    notices_.push_back({.kind = draining ? Notice::Kind::kDraining : Notice::Kind::kServing});
  }
  if (bulletin == bulletin_) return;
  bulletin_ = std::move(bulletin);
  notices_.push_back({.kind = Notice::Kind::kBulletin});
}

}  // namespace farheap
