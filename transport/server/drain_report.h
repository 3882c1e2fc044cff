// What a node that is stopping says of the clients for which it waits. One thread at a time.
#pragma once

#include <span>

#include "transport/server/node_options.h"

namespace farheap {

// "NAME at ADDRESS (SIZE)" for each of `named`, then how many more there are of `count`.
std::string list_clients(std::span<const ClientInfo> named, std::size_t count);

class DrainReport {
 public:
  static constexpr Duration kInterval = std::chrono::seconds{10};
  static constexpr std::size_t kMaxNamed = 4;

  Instant due() const { return due_; }

  // Call it when due. Nothing if it would repeat the last one.
  std::optional<std::string> next_line(Instant now, std::vector<ClientInfo> clients);

 private:
  Instant due_{};
  std::string last_line_;
};

}  // namespace farheap
