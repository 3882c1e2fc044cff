// The Channel over two stream sockets, one for each lane, so that Urgent never waits behind bulk bytes.
#pragma once

#include <memory>

#include "core/channel/channel.h"
#include "transport/os/descriptor.h"

namespace farheap {

// Both sockets are already attached to their session as lanes.
Result<std::unique_ptr<Channel>> make_tcp_channel(Descriptor urgent, Descriptor bulk);

}  // namespace farheap
