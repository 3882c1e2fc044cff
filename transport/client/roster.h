// All the places that may keep a process's slabs, each with its backend: the nodes in its settings, those
// that a pool adds, and the spill directory. Only the control thread calls it.
#pragma once

#include <memory>
#include <vector>

#include "core/pool/follower.h"
#include "core/settings/settings.h"
#include "transport/client/node_backend.h"

namespace farheap {

class Roster final : public NodeBackend::Peers {
 public:
  Roster(BackendContext& context, const Settings& settings);

  const std::vector<std::unique_ptr<Backend>>& backends() const { return backends_; }

  // Answers the store's requests, and takes in what the nodes have said. False if requests are left.
  bool step();
  void acquire();
  void set_leaving(bool leaving);

  bool reach(std::uint64_t incarnation, const NodeBackend& asker) const override;
  void on_bulletin(const std::string& bulletin) override;

 private:
  struct Entry {
    NodeBackend* backend = nullptr;
    bool removed = false;  // From its pool: once it holds nothing of ours, the entry may go to another node.
  };

  NodeId next_id() const { return static_cast<NodeId>(backends_.size()); }
  Entry* add(const std::optional<NodeUrl>& url);
  Entry* entry_for(const PoolNode& member);
  void visit(void (Backend::*call)());

  BackendContext& context_;
  std::vector<std::unique_ptr<Backend>> backends_;  // By NodeId.
  std::vector<Entry> nodes_;
  PoolFollower follower_;
  const Backend* busy_ = nullptr;  // In the middle of a call.
};

}  // namespace farheap
