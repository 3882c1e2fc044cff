// What a node is given, and what it tells and asks of its extension.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/channel/notify_policy.h"
#include "core/settings/node_url.h"
#include "transport/security/key.h"

namespace farheap {

struct Verbs;

struct NodeOptions {
  std::vector<NodeUrl> listen;
  std::uint64_t capacity_bytes = 0;
  std::uint64_t quota_bytes = 0;  // For each session; zero for none.
  std::optional<Key> key;
  std::optional<Key> admin_key;  // Without one, every client is an administrator.
  bool insecure = false;         // With no key, allows any address and, on TCP, any user.
  Duration max_hold = std::chrono::minutes{10};
  Duration handshake_timeout = std::chrono::seconds{5};
  std::size_t max_connections = 4096;
  std::size_t threads = 0;            // The most that serve tcp; zero for one on each core.
  NotifyPolicyFactory notify_policy;  // For tcp.
  const Verbs* verbs = nullptr;       // Null for libibverbs.
};

struct ClientInfo {
  std::uint64_t session = 0;
  std::string name;
  std::string address;  // Its IP address, or its process id on shm.
  std::uint64_t slab_bytes = 0;
  bool connected = false;
};

enum class RequestId : std::uint64_t {};

// What a pool adds to a node. The hooks run on the node's thread, so they must not block.
class NodeExtension {
 public:
  virtual ~NodeExtension() = default;

  // A client's `ask_extension`. Answer with `Node::reply`, now or later and from any thread.
  virtual void on_request(RequestId id, std::uint64_t session, bool from_admin, std::string_view request) = 0;

  // The session's sockets and queue pairs are gone, so nothing that it posted on them can still land.
  virtual void on_session_end(std::uint64_t /*session*/) {}

  // Called when `run` starts, and then at the time that it last returned.
  virtual Instant step(Instant /*now*/) { return kNever; }

  // The first `Node::terminate`. True if the extension takes the drain over, and will call `stop`.
  virtual bool on_terminate() { return false; }
};

}  // namespace farheap
