// The Channel over two reliable connections. The node's NIC executes the instructions.
#pragma once

#include <functional>
#include <memory>

#include "core/channel/channel.h"
#include "core/channel/notify_policy.h"
#include "transport/os/socket.h"
#include "transport/wire/messages.h"

namespace farheap {

struct Verbs;

struct RdmaChannelOptions {
  const Verbs* verbs = nullptr;  // Null for libibverbs.
  SocketAddress local;           // Of the control connection, which picks the device.
  NotifyPolicyFactory notify_policy;
  // Gives the node this end of the queue pairs, and returns the node's.
  std::function<Result<wire::QueueEndpoint>(const wire::QueueEndpoint&)> exchange;
  std::shared_ptr<void> lifetime;  // Held until the channel is destroyed.
};

// Each channel opens the device afresh: an older context may belong to a parent or to another user id.
Result<std::unique_ptr<Channel>> make_rdma_channel(const RdmaChannelOptions& options);

}  // namespace farheap
