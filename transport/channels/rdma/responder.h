// The node's side of rdma. It only sets things up: the NIC serves the data. The node's thread calls it.
#pragma once

#include <map>
#include <memory>

#include "transport/channels/rdma/queue_pairs.h"

namespace farheap {

// What one session can reach: a key is useless on a queue pair of another domain.
class ProtectionDomain : public std::enable_shared_from_this<ProtectionDomain> {
 public:
  // Each keeps its domain alive.
  struct Exposure {
    std::shared_ptr<ProtectionDomain> domain;
    Owned<ibv_mr> region;
  };
  struct Connection {
    std::shared_ptr<ProtectionDomain> domain;
    QueuePairs queues;
  };

  ProtectionDomain(std::shared_ptr<Device> device, Owned<ibv_pd> domain, Owned<ibv_cq> completions)
      : device_(std::move(device)), domain_(std::move(domain)), completions_(std::move(completions)) {}

  bool has_atomics() const { return device_->has_atomics(); }

  Result<std::shared_ptr<Exposure>> expose(std::span<std::byte> memory, bool writable, bool takes_atomics);
  Result<Connection> connect(const wire::QueueEndpoint& client);

 private:
  std::shared_ptr<Device> device_;
  Owned<ibv_pd> domain_;
  Owned<ibv_cq> completions_;  // A queue pair must have one, though the node posts nothing.
};

class Responder {
 public:
  // `verbs` is null for libibverbs.
  explicit Responder(const Verbs* verbs) : given_verbs_(verbs) {}

  // The device for clients that arrive at the address `local`, opened on first use.
  Result<std::shared_ptr<Device>> device_at(const SocketAddress& local);
  Result<std::shared_ptr<ProtectionDomain>> create_domain(const SocketAddress& local);

 private:
  const Verbs* given_verbs_;
  std::map<std::string, std::shared_ptr<Device>> devices_;
};

}  // namespace farheap
