// The client's side of the handshake, in which each side proves the key to the other. Any thread.
#pragma once

#include "transport/client/session/link.h"
#include "transport/client/session/session.h"
#include "transport/os/socket.h"

namespace farheap {

// Connects and greets. The client's own proof leaves with the link's first call, which is where a refusal
// shows.
Result<Link> reach(const SocketAddress& address, const SessionOptions& options, Instant deadline);

// The same for the first address of `url` that answers, which is stored in `reached`.
Result<Link> reach(const NodeUrl& url, const SessionOptions& options, Instant deadline,
                   SocketAddress& reached);

}  // namespace farheap
