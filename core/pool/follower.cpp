#include "core/pool/follower.h"

#include <algorithm>
#include <functional>

namespace farheap {
namespace {

constexpr std::size_t kMaxPoolsFollowed = 16;

PoolNode::State state_of(const Member& member) {
  if (member.state == MemberState::kRemoved) return PoolNode::State::kRemoved;
  if (member.state == MemberState::kDraining) return PoolNode::State::kDraining;
  return member.dead ? PoolNode::State::kDead : PoolNode::State::kActive;
}

PoolNode node_of(const Member& member, PoolNode::State state) {
  return {member.url, static_cast<std::uint64_t>(member.id), std::hash<std::string>{}(member.host),
          member.capacity_bytes, state};
}

}  // namespace

bool PoolFollower::absorb(std::span<const std::byte> bulletin) {
  if (bulletin.empty()) return false;
  Result<Membership> announced = decode_membership(bulletin);
  if (!announced.ok()) return false;
  auto pool = std::ranges::find(pools_, announced->pool_id, &Membership::pool_id);
  if (pool == pools_.end()) {
    if (pools_.size() == kMaxPoolsFollowed) return false;
    pool = pools_.emplace(pool);
  }
  if (announced->version <= pool->version) return false;

  // Versions can be skipped, and with them the one that lists a member as removed.
  nodes_.clear();
  for (const Member& member : pool->members) {
    if (announced->find(member.id) == nullptr) nodes_.push_back(node_of(member, PoolNode::State::kRemoved));
  }
  const bool changed = announced->members != pool->members;
  *pool = std::move(*announced);
  for (const Membership& each : pools_) {
    for (const Member& member : each.members) nodes_.push_back(node_of(member, state_of(member)));
  }
  return changed;
}

}  // namespace farheap
