// One end of a channel's two reliable connections, Urgent first. Their details travel over the control
// connection, so librdmacm is not needed. One thread at a time.
#pragma once

#include <array>

#include "transport/channels/rdma/device.h"
#include "transport/wire/messages.h"

namespace farheap {

class QueuePairs {
 public:
  struct Shape {
    std::array<ibv_cq*, 2> completion_queues{};
    std::uint32_t depth = 1;
    std::uint32_t max_segments = 1;
    bool answers = false;  // The node's end. A client's end lets its peer reach nothing.
  };
  static Result<QueuePairs> create(const Device& device, ibv_pd& domain, const Shape& shape);

  const wire::QueueEndpoint& endpoint() const { return endpoint_; }
  Status connect(const wire::QueueEndpoint& peer);

  const Port& port() const { return port_; }
  ibv_qp* queue(std::size_t lane) const { return queues_[lane].get(); }
  std::uint32_t max_inline_bytes() const { return max_inline_bytes_; }

  // Once this returns, the device touches no memory on their behalf.
  void destroy() { queues_ = {}; }

 private:
  QueuePairs(const Device& device, const Port& port);
  Status modify(ibv_qp& queue, ibv_qp_attr attributes, int mask) const;
  ibv_ah_attr path_to(const wire::QueueEndpoint& peer) const;

  const Device* device_;
  Port port_;
  std::array<Owned<ibv_qp>, 2> queues_;
  wire::QueueEndpoint endpoint_;
  std::uint32_t max_inline_bytes_ = 0;
};

}  // namespace farheap
