// The address of a node, as users write it: rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///SOCKET.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

namespace farheap {

enum class Scheme : std::uint8_t { kShm, kTcp, kRdma };

inline constexpr std::uint16_t kDefaultPort = 7411;

struct NodeUrl {
  Scheme scheme = Scheme::kTcp;
  std::string host;  // Without brackets.
  std::uint16_t port = kDefaultPort;
  std::string path;  // The socket of an shm node. A leading '@' puts it in the abstract namespace.

  bool operator==(const NodeUrl&) const = default;
};

Result<NodeUrl> parse_node_url(std::string_view text);

// A comma-separated list, in which spaces and a trailing comma are allowed. A repeat counts once.
Result<std::vector<NodeUrl>> parse_node_urls(std::string_view text);

// The form that `parse_node_url` reads back.
std::string to_string(const NodeUrl& url);

}  // namespace farheap
