// A client's session with one node: the control connection, and the slabs and regions that it holds.
//
// One thread at a time calls a session, and calls with a deadline may block until then. Its channels may
// be driven by other threads meanwhile. A call that times out or loses the connection leaves the session
// `broken` until `resume`; a refusal does not. Every failure's message names the node.
// A fork child may destroy the session and the channels that it inherits, and do nothing else with them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/channel/channel.h"
#include "core/channel/notify_policy.h"
#include "core/settings/node_url.h"
#include "transport/os/descriptor.h"
#include "transport/security/key.h"
#include "transport/wire/limits.h"
#include "transport/wire/types.h"

namespace farheap {

struct Verbs;

struct SessionOptions {
  std::optional<Key> key;
  std::optional<Key> admin_key;  // Proved instead of `key` to a node that has one.
  // How long the node keeps the session after its connection breaks, up to the node's own cap. A Unix
  // socket breaks only by a death, so an shm session ends at once. Zero does the same on any transport.
  Duration hold = std::chrono::seconds{60};
  std::string name;                   // For the node's messages.
  bool observer = false;              // A tool or another node, left out of the count of clients.
  NotifyPolicyFactory notify_policy;  // For rdma.
  const Verbs* verbs = nullptr;       // Null for libibverbs.
};

struct OpenedRegion {
  RemoteArea area;
  AtomicRoute atomics = AtomicRoute::kCpu;
  bool created = false;
};

class Session {
 public:
  static Result<std::unique_ptr<Session>> connect(const NodeUrl& url, const SessionOptions& options,
                                                  Instant deadline);

  // Closes the connection. Without `goodbye` or `set_leaving`, the node then holds the session.
  virtual ~Session() = default;

  virtual const NodeUrl& url() const = 0;
  // As of `connect`, `resume` or `query_stats`. Grants also refresh `used_bytes`, and notices `draining`.
  virtual const NodeStats& node() const = 0;
  virtual Result<NodeStats> query_stats(Instant deadline) = 0;
  // The latest that has arrived of what the node's extension publishes; empty if nothing.
  virtual const std::string& bulletin() const = 0;

  // Zeroed memory. kNoRoom if the node is full or draining, or the quota is reached. The area stays
  // valid, unchanged, across `resume`.
  virtual Result<RemoteArea> grant_slab(std::uint64_t bytes, Instant deadline) = 0;

  // Lets go of a slab or a region, which no unfinished instruction may name. It does not wait for the
  // node, and works on a broken session too: `resume` settles the account.
  virtual void release(const RemoteArea& area) = 0;

  // A channel reaches every area of the session, later ones included. Destroy it before the session.
  virtual Result<std::unique_ptr<Channel>> open_channel(Instant deadline) = 0;

  // Reconnects; also call it when a channel has broken. Destroy the old channels first. After success,
  // nothing posted on them can land any more. kNotFound is final: the node has restarted or has given the
  // session up, and the message says which. Any other failure is worth another try.
  virtual Status resume(Instant deadline) = 0;
  virtual bool broken() const = 0;

  // Readable when a notice arrives or the connection breaks; -1 while broken, and new after `resume`.
  // Other calls set aside the notices that they meet, so take notices after those too, until none is left.
  virtual int descriptor() const = 0;
  virtual std::optional<Notice> take_notice() = 0;

  // While leaving, the session ends as soon as its connection closes. Does not wait for the node.
  virtual void set_leaving(bool leaving) = 0;
  // Ends the session, and waits until the node has taken its memory back.
  virtual Status goodbye(Instant deadline) = 0;

  // Opening a region again gives the same id, and takes a `release` of its own.
  virtual Result<OpenedRegion> open_region(const RegionRequest& request, Instant deadline) = 0;
  // Removes the name. Those that have the region open keep it.
  virtual Status remove_region(std::string_view name, Instant deadline) = 0;

  // A futex on an aligned 64-bit word of a region. One kWoken notice with `tag` comes once the node sees
  // that the word differs from `seen`. It looks at once, after each write or atomic that it executes
  // itself (tcp), and on anybody's `wake`. Neither call waits for the node. `resume` drops all watches.
  virtual Status watch(const RemoteArea& region, std::uint64_t offset, std::uint64_t seen,
                       std::uint64_t tag) = 0;
  virtual void unwatch(std::uint64_t tag) = 0;
  virtual Status wake(const RemoteArea& region) = 0;

  // A request to the node's extension, and its reply. kUnsupported if the node has none.
  virtual Result<std::string> ask_extension(std::string_view request, Instant deadline) = 0;
};

// A node's statistics, without opening a session.
Result<NodeStats> query_node(const NodeUrl& url, const SessionOptions& options, Instant deadline);

}  // namespace farheap
