// What answers the store's requests for one place that keeps slabs. Only the control thread calls it.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "transport/client/node_mailbox.h"
#include "transport/client/sealing.h"
#include "transport/security/key.h"

namespace farheap {

// What all the backends of a job share.
struct BackendContext {
  NodeMailbox mailbox;
  Duration timeout{};
  std::optional<Key> key;
  Sealing sealing;
  std::string client_name;
  std::size_t node_count = 0;
  bool spills = false;  // The disk takes what the nodes do not.
};

class Backend {
 public:
  Backend(NodeId id, BackendContext& context) : id_(id), context_(context) {}
  virtual ~Backend() = default;

  NodeId id() const { return id_; }
  // Held during `serve` and `step`.
  std::mutex& mutex() { return mutex_; }
  void serve(const NodeRequest& request);

  // Does what has come up unasked. It is called after every request, and whenever the thread wakes.
  virtual void step() = 0;

 protected:
  // A channel that needs no registration, and seals what must be sealed.
  virtual Result<std::unique_ptr<Channel>> connect() = 0;
  // kDisconnected if the store has been told of a break.
  virtual Result<RemoteArea> grant(std::uint64_t bytes) = 0;
  virtual void release(const RemoteArea& area) = 0;
  // Adds what is known of the node to an answer.
  virtual void annotate(NodeEvent& event) const = 0;

  void post(NodeEvent event);
  BackendContext& context() const { return context_; }

 private:
  Result<std::unique_ptr<Channel>> connect_for_pager();

  NodeId id_;
  BackendContext& context_;
  std::mutex mutex_;
};

}  // namespace farheap
