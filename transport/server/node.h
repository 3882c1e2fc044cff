// A memory node: it lends slabs and regions to sessions, and knows nothing of pages.
//
// One thread calls `run`. Any thread may call the rest, the extension's hooks included.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/channel/notify_policy.h"
#include "core/settings/node_url.h"
#include "transport/os/descriptor.h"
#include "transport/security/key.h"
#include "transport/wire/types.h"

namespace farheap {

struct Verbs;

struct NodeOptions {
  std::vector<NodeUrl> listen;
  std::uint64_t capacity_bytes = 0;
  std::uint64_t quota_bytes = 0;  // For each session; zero for none.
  std::optional<Key> key;
  std::optional<Key> admin_key;  // Without one, every client is an administrator.
  bool insecure = false;         // Allows listening beyond loopback with no key.
  Duration max_hold = std::chrono::minutes{10};
  Duration handshake_timeout = std::chrono::seconds{5};
  std::size_t max_connections = 4096;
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

  // The first `Node::terminate`. False keeps the node running until somebody calls `stop`.
  virtual bool on_terminate() { return true; }
};

class Node {
 public:
  // Listens at once; clients are served from `run` on.
  static Result<std::unique_ptr<Node>> create(NodeOptions options);
  virtual ~Node() = default;

  // Where it listens, in the order given, with the ports that were picked.
  virtual const std::vector<NodeUrl>& urls() const = 0;

  // Before `run`. The extension must outlive it.
  virtual void set_extension(NodeExtension* extension) = 0;

  // Before `run`: serves the other end of a Unix socket pair, with no check of its user. A node that
  // listens nowhere stops when its last connection closes.
  virtual Status adopt_connection(Descriptor socket) = 0;

  virtual void run() = 0;

  // Both are safe in a signal handler. `terminate` asks the extension first; a second one does not.
  virtual void stop() = 0;
  virtual void terminate() = 0;

  virtual NodeStats stats() const = 0;
  virtual std::vector<ClientInfo> clients() const = 0;

  // A draining node grants no slab, and tells each session, now and whenever one opens or resumes.
  virtual void set_draining(bool draining) = 0;

  // Up to kMaxExtensionBytes for every session, present and future. A slow reader gets only the latest.
  virtual void set_bulletin(std::string bulletin) = 0;

  // Runs `task` on the node's thread.
  virtual void post(std::function<void()> task) = 0;

  // Does nothing if the client has gone.
  virtual void reply(RequestId id, const Result<std::string>& answer) = 0;

  // Creates one of the node's own regions (see kReservedRegionPrefix), which lasts as long as the node
  // and does not count against its capacity.
  virtual Result<std::span<std::byte>> create_region(const std::string& name, std::uint64_t bytes,
                                                     AtomicRoute atomics) = 0;
};

}  // namespace farheap
