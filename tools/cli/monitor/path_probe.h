// Real pages over the path to a node. Its statistics come over the control connection, and prove nothing of
// that.
#pragma once

#include "transport/client/session/session.h"

namespace farheap::cli {

struct PathFigures {
  Duration page_read{};  // The median, for one at a time.
  double read_bytes_per_second = 0;
  double written_bytes_per_second = 0;
};

// Writes a page and reads it back. False if the node has no room, and so was only connected to.
Result<bool> check_path(const NodeUrl& url, const SessionOptions& options);

// Takes about a second, and a few MiB of the node.
Result<PathFigures> measure_path(const NodeUrl& url, const SessionOptions& options);

}  // namespace farheap::cli
