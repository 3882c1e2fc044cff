// The node that a job with no FARHEAP_REMOTE starts for itself. It serves the socket on its standard input,
// and ends with its last connection. It inherits a mask that blocks every signal and keeps it, so that a
// program can still page while it handles a SIGTERM sent to its whole job.
#include "transport/client/session/private_node.h"

#include <sys/socket.h>

#include "tools/cli/commands.h"
#include "tools/cli/serve/node_process.h"
#include "transport/host/memory_limit.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

Result<int> serve_privately(const Arguments& /*arguments*/) {
  if (local_address(STDIN_FILENO).family() != AF_UNIX) {
    return Status{Error::kInvalid, "only libfarheap.so starts this node; use `farheap serve`"};
  }
  // It has no standard error, and that number will soon be a socket's.
  set_log_sink({});
  if (::chdir("/") != 0) return system_failure("leave the working directory");
  raise_node_limits();
  const Result<std::unique_ptr<Node>> node = Node::create({.capacity_bytes = ram_bytes() / 4 * 3});
  if (!node.ok()) return node.status();
  if (Status status = (*node)->adopt_connection(Descriptor{STDIN_FILENO}); !status.ok()) return status;
  (*node)->run();
  return 0;
}

}  // namespace

Command private_node_command() {
  return {.name = kPrivateNodeCommand,
          .summary = "Serve one job's memory",
          .run = serve_privately,
          .hidden = true};
}

}  // namespace farheap::cli
