#include "transport/client/roster.h"

#include <algorithm>

#include "transport/client/disk_backend.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxNodes = 1024;
// Then the control thread's other duties get a turn.
constexpr unsigned kMaxRequestsPerStep = 16;

// That a pool takes a node for dead is only advice: its pages are lost when its session is.
Standing standing_of(const PoolNode& member) {
  if (member.state == PoolNode::State::kActive) return Standing::kActive;
  return member.state == PoolNode::State::kDraining ? Standing::kDraining : Standing::kShunned;
}

}  // namespace

Roster::Roster(BackendContext& context, const Settings& settings) : context_(context) {
  for (const NodeUrl& url : settings.remote) add(url);
  context_.spills = !settings.spill_directory.empty();
  backends_.push_back(std::make_unique<DiskBackend>(next_id(), context, settings));
}

Roster::Entry* Roster::add(const NodeUrl& url) {
  if (nodes_.size() == kMaxNodes) return nullptr;
  auto backend = std::make_unique<NodeBackend>(next_id(), context_, *this, url);
  const std::lock_guard lock(nodes_mutex_);
  nodes_.push_back({.backend = backend.get()});
  backends_.push_back(std::move(backend));
  context_.node_count = nodes_.size();
  return &nodes_.back();
}

bool Roster::step() {
  unsigned served = 0;
  for (; served < kMaxRequestsPerStep; ++served) {
    const std::optional<NodeRequest> request = context_.mailbox.take_request();
    if (!request) break;
    Backend& backend = *backends_[static_cast<std::size_t>(request->node)];
    busy_ = &backend;
    const std::lock_guard lock(backend.mutex());
    backend.serve(*request);
  }
  // A bulletin may add backends on the way.
  for (std::size_t visited = 0; visited < backends_.size();) {
    Backend& backend = *backends_[visited++];
    busy_ = &backend;
    const std::lock_guard lock(backend.mutex());
    backend.step();
  }
  busy_ = nullptr;
  return served < kMaxRequestsPerStep;
}

void Roster::leave() {
  const std::lock_guard lock(nodes_mutex_);
  for (const Entry& entry : nodes_) entry.backend->leave();
}

void Roster::on_bulletin(const std::string& bulletin) {
  if (!follower_.absorb(std::as_bytes(std::span(bulletin)))) return;
  const std::vector<PoolNode>& members = follower_.nodes();
  for (const PoolNode& member : members) {
    // A node that was replaced at its own address is listed twice, and it is the newcomer that answers.
    const bool replaced =
        standing_of(member) == Standing::kShunned && std::ranges::any_of(members, [&](const PoolNode& other) {
          return other.url == member.url && standing_of(other) != Standing::kShunned;
        });
    Entry* const entry = replaced ? nullptr : entry_for(member);
    if (entry == nullptr) continue;
    entry->removed = member.state == PoolNode::State::kRemoved;
    entry->backend->set_standing(standing_of(member), member.host);
  }
}

Roster::Entry* Roster::entry_for(const PoolNode& member) {
  const auto known =
      std::ranges::find_if(nodes_, [&](const Entry& at) { return at.backend->url() == member.url; });
  if (known != nodes_.end()) return &*known;
  if (standing_of(member) != Standing::kActive) return nullptr;
  const auto unused = std::ranges::find_if(nodes_, [&](const Entry& at) {
    return at.removed && !at.backend->holds_slabs() && at.backend != busy_;
  });
  if (unused == nodes_.end()) return add(member.url);
  unused->backend->reassign(member.url);
  return &*unused;
}

bool Roster::reach(std::uint64_t incarnation, const NodeBackend& asker) const {
  return std::ranges::any_of(nodes_, [&](const Entry& entry) {
    const Session* const session = entry.backend->session();
    return entry.backend != &asker && session != nullptr && session->node().incarnation == incarnation;
  });
}

}  // namespace farheap
