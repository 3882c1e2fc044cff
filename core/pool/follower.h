// A paging client's picture of a pool, kept up from the versions that its nodes announce. One thread.
#pragma once

#include <span>
#include <vector>

#include "core/pool/membership.h"

namespace farheap {

struct PoolNode {
  enum class State : std::uint8_t { kActive, kDraining, kDead, kRemoved };

  NodeUrl url;
  std::uint64_t member_id = 0;
  std::uint64_t host = 0;  // Equal for nodes that fail together.
  std::uint64_t capacity_bytes = 0;
  State state = State::kActive;
};

class PoolFollower {
 public:
  // Takes in a node's bulletin, and says whether `nodes` changed. Anything but a newer version of a pool
  // is ignored. A client whose nodes belong to several pools follows them all.
  bool absorb(std::span<const std::byte> bulletin);

  // Every member. One that has left is listed as removed at least once, and then no more.
  const std::vector<PoolNode>& nodes() const { return nodes_; }

 private:
  std::vector<Membership> pools_;
  std::vector<PoolNode> nodes_;
};

}  // namespace farheap
