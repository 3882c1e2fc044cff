// All the places that may keep a job's slabs, each with its backend: the nodes in its settings, those
// that a pool adds, and the spill directory. Only the control thread calls it, `leave` excepted.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/pool/follower.h"
#include "core/settings/settings.h"
#include "transport/client/node_backend.h"

namespace farheap {

class Roster final : public NodeBackend::Peers {
 public:
  Roster(BackendContext& context, const Settings& settings);

  // Answers the store's requests, and takes in what the nodes have said. False if requests are left.
  bool step();
  // Tells each node whose backend is not in the middle of a call that its session is about to end.
  void leave();

  bool reach(std::uint64_t incarnation, const NodeBackend& asker) const override;
  void on_bulletin(const std::string& bulletin) override;

 private:
  struct Entry {
    NodeBackend* backend = nullptr;
    bool removed = false;  // From its pool: once it holds nothing of ours, the entry may go to another node.
  };

  NodeId next_id() const { return static_cast<NodeId>(backends_.size()); }
  Entry* add(const NodeUrl& url);
  Entry* entry_for(const PoolNode& member);

  BackendContext& context_;
  std::vector<std::unique_ptr<Backend>> backends_;  // By NodeId.
  std::mutex nodes_mutex_;  // Held to add to `nodes_`, and by another thread to read it.
  std::vector<Entry> nodes_;
  PoolFollower follower_;
  const Backend* busy_ = nullptr;  // In the middle of a call.
};

}  // namespace farheap
