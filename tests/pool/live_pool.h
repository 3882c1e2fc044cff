// A pool of real `farheap serve` processes, managed as an operator would. Failures throw.
#pragma once

#include <memory>

#include "tests/support/product.h"

namespace farheap::testing {

class LivePool {
 public:
  // Starts three nodes and founds a pool of them. `keys` go to every `farheap pool` command that changes it.
  explicit LivePool(NodeOptions options = {}, Arguments keys = {});

  NodeProcess& operator[](std::size_t index) { return *nodes_.at(index); }
  std::size_t size() const { return nodes_.size(); }

  // Starts a node with --join through `seed`, at `listen` if that is given.
  NodeProcess& join(std::size_t seed, const std::string& listen = "");

  void kill(std::size_t index);

  // Runs `farheap pool ARGUMENTS --remote` through the member `through`.
  Outcome run(const Arguments& arguments, std::size_t through);
  Json status(std::size_t through);

  // A text field of a node's entry in `farheap pool status`, or "absent".
  std::string field(std::size_t index, const std::string& name, std::size_t through);

 private:
  NodeOptions options_;
  Arguments keys_;
  std::vector<std::unique_ptr<NodeProcess>> nodes_;
};

// Throws unless the status is 0.
Outcome succeeded(Outcome outcome);

}  // namespace farheap::testing
