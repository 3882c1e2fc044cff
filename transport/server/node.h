// A memory node: it lends slabs and regions to sessions, and knows nothing of pages.
//
// One thread calls `run`, an event loop over listeners, control connections and some of the lanes. Each
// thread holds one lock except while it waits or the kernel moves bytes, so any thread may call the rest, the
// extension's hooks included.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "transport/server/dispatcher.h"
#include "transport/server/drain_report.h"
#include "transport/server/listener.h"
#include "transport/server/node_options.h"

namespace farheap {

class Node {
 public:
  // Listens at once; clients are served from `run` on.
  static Result<std::unique_ptr<Node>> create(NodeOptions options);
  Node(const Node&) = delete;
  ~Node();

  // Where it listens, in the order given, with the ports that were picked.
  const std::vector<NodeUrl>& urls() const { return urls_; }

  // Before `run`. The extension must outlive it.
  void set_extension(NodeExtension* extension);

  // For the fuzzer: serves the other end of a Unix socket pair, with no check of its user.
  Status adopt_connection(Descriptor socket);

  void run();
  // One pass of `run`, which waits no longer than `deadline`. Returns whether any descriptor was ready.
  bool turn(Instant deadline);

  // Both are safe in a signal handler. `terminate` drains the node, and stops it once no session holds a
  // slab. A second one stops it at once.
  void stop();
  void terminate();

  NodeStats stats() const;
  std::vector<ClientInfo> clients() const;

  // A draining node grants no slab, and tells each session, now and whenever one opens or resumes.
  void set_draining(bool draining);

  // Up to kMaxExtensionBytes for every session, present and future. A slow reader gets only the latest.
  void set_bulletin(std::string bulletin);

  // Runs `task` on the node's thread.
  void post(std::function<void()> task);

  // Does nothing if the client has gone.
  void reply(RequestId id, const Result<std::string>& answer);

  // Creates one of the node's own regions (see kReservedRegionPrefix), which lasts as long as the node
  // and does not count against its capacity.
  Result<std::span<std::byte>> create_region(const std::string& name, std::uint64_t bytes,
                                             AtomicRoute atomics);

 private:
  Node(NodeOptions options, Poller poller, Wakeup wakeup);
  Status start();
  Status listen(const NodeUrl& url);

  void on_event(const epoll_event& event);
  void on_wakeup();
  void on_time(Instant now);
  void begin_termination();
  void stop_if_drained(Instant now);
  void accept(const Listener& listener);
  void turn_away(Descriptor socket, const Status& reason);
  void serve_connection(std::uint64_t id, std::uint32_t events);
  Status serve_requests(std::uint64_t id);
  void disconnect(Connection& connection);

  mutable std::recursive_mutex mutex_;
  NodeOptions options_;
  NodeStats stats_;
  Poller poller_;
  Wakeup wakeup_;
  Descriptor spare_;  // Given up for a moment to turn a client away when no descriptor is left.
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::vector<NodeUrl> urls_;

  Inventory inventory_;
  Responder responder_;
  Lender lender_;
  Lanes lanes_;
  Connections connections_;
  Tenants tenants_;
  Dispatcher dispatcher_;

  std::vector<std::function<void()>> tasks_;
  Instant next_step_ = kNever;
  bool terminating_ = false;
  std::optional<DrainReport> drain_;  // While terminating, unless the extension has taken that over.
  std::atomic<unsigned> terminations_{0};
  std::atomic<bool> stopped_{false};
};

}  // namespace farheap
