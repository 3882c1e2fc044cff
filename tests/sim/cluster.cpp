#include "tests/sim/cluster.h"

#include <algorithm>
#include <utility>

#include "core/store/slots/packing.h"

namespace farheap::sim {
namespace {

using Event = NodeEvent::Kind;

constexpr Duration kControlTime = std::chrono::microseconds{200};
constexpr Duration kControlPatience = std::chrono::milliseconds{250};
constexpr std::uint32_t kMaxStagedRecords = 256;

}  // namespace

NodeId Cluster::add(ModelNode node) {
  const bool is_disk = node.standing == Standing::kSpill || node.standing == Standing::kStandby;
  node.name = is_disk ? "/spill" : "model://" + std::to_string(nodes_.size());
  node.seals |= seals_;
  node.record_bytes = node.seals ? cipher_.record_bytes() : kPageBytes;
  nodes_.push_back(std::move(node));
  set_standing(nodes_.size() - 1, nodes_.back().standing);
  return static_cast<NodeId>(nodes_.size() - 1);
}

void Cluster::set_standing(std::size_t node, Standing standing) {
  nodes_[node].standing = standing;
  events_.push_back({.kind = Event::kListed,
                     .node = static_cast<NodeId>(node),
                     .text = nodes_[node].name,
                     .standing = standing,
                     .host = nodes_[node].host});
}

std::uint64_t Cluster::used_bytes() const {
  std::uint64_t bytes = 0;
  for (const ModelNode& node : nodes_) bytes += node.used_bytes;
  return bytes;
}

Duration Cluster::time_to_answer(const NodeRequest& request) {
  const ModelNode& node = nodes_[static_cast<std::size_t>(request.node)];
  const bool waits = request.kind != NodeRequest::Kind::kRelease && node.silent_until > now_;
  return waits ? std::min(node.silent_until - now_, kControlPatience)
               : Duration(random_.below(kControlTime.count()));
}

void Cluster::send(NodeRequest request) {
  if (requests_.empty()) answer_at_ = now_ + time_to_answer(request);
  requests_.push_back(std::move(request));
}

void Cluster::advance_to(Instant time) {
  now_ = std::max(now_, time);
  for (ModelNode& node : nodes_) node.land_strays(now_);
  while (answer_at_ <= now_) {
    answer(requests_.front());
    requests_.pop_front();
    answer_at_ = requests_.empty() ? kNever : now_ + time_to_answer(requests_.front());
  }
}

Instant Cluster::next_activity() const {
  Instant earliest = answer_at_;
  for (const ModelNode& node : nodes_) {
    if (node.channel != nullptr) earliest = std::min(earliest, node.channel->wake_time());
  }
  return earliest;
}

bool Cluster::has_news() const {
  return !events_.empty() || std::ranges::any_of(nodes_, [&](const ModelNode& node) {
    return node.channel != nullptr && node.channel->wake_time() <= now_;
  });
}

void Cluster::answer(const NodeRequest& request) {
  const auto index = static_cast<std::size_t>(request.node);
  ModelNode& node = nodes_[index];
  for (const RemoteArea& area : request.areas) release(node, area.id);
  if (request.kind == NodeRequest::Kind::kRelease) return;
  if (node.silent_until > now_) break_session(index);

  NodeEvent event{.node = request.node, .ticket = request.ticket};
  if (request.kind == NodeRequest::Kind::kConnect) {
    const bool reachable = now_ >= std::max(node.silent_until, node.refusing_until);
    if (reachable && node.session_lost) lose_session(index, "it has restarted");
    event.kind = Event::kUnreachable;
    event.text = "it does not answer";
    node.session_broken = node.has_session;
    if (reachable) connect(node, event);
  } else {
    grant(node, request.bytes, event);
  }
  if (node.has_session)
    event.free_bytes = node.capacity_bytes - std::min(node.capacity_bytes, node.used_bytes);
  events_.push_back(std::move(event));
}

void Cluster::connect(ModelNode& node, NodeEvent& event) {
  require(node.channel == nullptr, "a session is resumed while its old channel lives");
  if (node.fences) node.strays.clear();
  node.has_session = true;
  node.session_broken = false;
  for (const std::uint64_t slab : std::exchange(node.released_while_broken, {})) release(node, slab);
  event.kind = Event::kConnected;
  event.channel = std::make_unique<ModelChannel>(node, now_, random_);
  event.record_bytes = node.record_bytes;
  if (!node.seals && !node.limits.needs_registration) return;
  const std::uint32_t records = random_.one_in(4) ? StagedChannel::kMinRecords : kMaxStagedRecords;
  event.channel =
      std::move(*StagedChannel::create(std::move(event.channel), node.seals ? &cipher_ : nullptr, records));
}

void Cluster::grant(ModelNode& node, std::uint64_t bytes, NodeEvent& event) {
  require(bytes >= Packing::kMinPages * kPageBytes && bytes % kPageBytes == 0, "no node grants such a slab");
  event.kind = Event::kRefused;
  event.text = "it is full";
  event.holds_for_absent = node.holds_for_absent;
  event.error = node.session_broken || !node.has_session ? Error::kDisconnected : Error::kNoRoom;
  if (event.error == Error::kDisconnected || node.standing == Standing::kDraining ||
      node.used_bytes + bytes > node.capacity_bytes) {
    return;
  }
  event.kind = Event::kGranted;
  event.area = {.id = node.next_slab++, .bytes = bytes};
  node.slabs[event.area.id].bytes = bytes;
  node.held.insert(event.area.id);
  node.used_bytes += bytes;
}

void Cluster::release(ModelNode& node, std::uint64_t slab) {
  if (!node.held.contains(slab)) return;
  require(node.channel == nullptr || !node.channel->names(slab),
          "a slab is released with an instruction in flight");
  if (node.session_broken) return node.released_while_broken.push_back(slab);
  node.held.erase(slab);
  node.let_go(slab);
}

void Cluster::break_session(std::size_t node) {
  if (!nodes_[node].has_session || std::exchange(nodes_[node].session_broken, true)) return;
  events_.push_back({.kind = Event::kBroken, .node = static_cast<NodeId>(node)});
}

void Cluster::lose_session(std::size_t node, const char* cause) {
  ModelNode& model = nodes_[node];
  model.held.clear();
  model.released_while_broken.clear();
  model.has_session = model.session_broken = model.session_lost = false;
  events_.push_back({.kind = Event::kEmptied, .node = static_cast<NodeId>(node), .text = cause});
}

void Cluster::cut(std::size_t node, bool control_too, Duration outage) {
  if (nodes_[node].channel != nullptr) nodes_[node].channel->cut();
  if (control_too) break_session(node);
  nodes_[node].refusing_until = std::max(nodes_[node].refusing_until, now_ + outage);
}

void Cluster::crash(std::size_t node, Duration absence) {
  cut(node, true, absence);
  ModelNode& model = nodes_[node];
  model.slabs.clear();
  model.held.clear();
  model.used_bytes = 0;
  model.session_lost = model.has_session;
}

}  // namespace farheap::sim
