// What every subcommand that runs a memory node does to its process.
#pragma once

#include "transport/server/node.h"

namespace farheap::cli {

// Lifts the soft limits on descriptors, locked memory and file size to the hard ones. Before `Node::create`.
void raise_node_limits();

// Prints "listening URL" for each address, then serves until the node stops. SIGTERM drains it first;
// a second one, SIGINT and SIGHUP stop it at once.
void serve_until_stopped(Node& node);

}  // namespace farheap::cli
