// A member's answer to SIGTERM: drain, leave the pool, then stop the node. It runs on a thread of its own,
// which is abandoned rather than waited for if the node is stopped first.
#pragma once

#include <memory>

#include "transport/pool/connection.h"

namespace farheap {

class Departure {
 public:
  // The node must be draining already. Destroy this before the node.
  Departure(Node& node, Membership known, const PoolKeys& keys);
  Departure(const Departure&) = delete;
  Departure& operator=(const Departure&) = delete;
  ~Departure();

 private:
  class Work;

  std::shared_ptr<Work> work_;
};

}  // namespace farheap
