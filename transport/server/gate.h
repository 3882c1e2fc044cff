// Who may come in: the node's side of the handshake. The node's thread calls it.
#pragma once

#include "transport/server/connections.h"
#include "transport/server/node_options.h"

namespace farheap {

// Without a key, only the node's own user and root are admitted; `insecure` lifts that on TCP.
Status check_user(int socket, Scheme scheme, const NodeOptions& options);

// What a client is told when the node cannot open one more.
Status no_descriptor_left();

// Takes the next frame of a connection that is not yet greeted. A failure costs it the connection.
Status advance_handshake(Connection& connection, const wire::Frame& frame, const NodeOptions& options);

}  // namespace farheap
