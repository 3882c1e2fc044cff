// The Node itself: one event loop over its listeners, control connections and lanes. The loop holds a
// lock except while it waits, which is what lets other threads call in.
#pragma once

#include <atomic>
#include <mutex>

#include "transport/server/dispatcher.h"
#include "transport/server/listener.h"

namespace farheap {

class Server final : public Node {
 public:
  static Result<std::unique_ptr<Server>> create(NodeOptions options);
  Server(NodeOptions options, Poller poller, Wakeup wakeup);
  ~Server() override { inventory_.stop(); }

  // One pass of `run`, which waits no longer than `deadline`. Returns whether any descriptor was ready.
  bool turn(Instant deadline);

  const std::vector<NodeUrl>& urls() const override { return urls_; }
  void set_extension(NodeExtension* extension) override;
  Status adopt_connection(Descriptor socket) override;
  void run() override;
  void stop() override;
  void terminate() override;
  NodeStats stats() const override;
  std::vector<ClientInfo> clients() const override;
  void set_draining(bool draining) override;
  void set_bulletin(std::string bulletin) override;
  void post(std::function<void()> task) override;
  void reply(RequestId id, const Result<std::string>& answer) override;
  Result<std::span<std::byte>> create_region(const std::string& name, std::uint64_t bytes,
                                             AtomicRoute atomics) override;

 private:
  Status start();
  Status listen(const NodeUrl& url);

  void on_event(const epoll_event& event);
  void on_wakeup();
  void on_time(Instant now);
  void accept(const Listener& listener);
  void turn_away(Descriptor socket, const Status& reason);
  void serve_lane(std::uint64_t id, Lane& lane, bool readable);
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
  Connections connections_;
  Tenants tenants_;
  Dispatcher dispatcher_;

  std::vector<std::function<void()>> tasks_;
  Instant next_step_ = kNever;
  bool asked_extension_to_terminate_ = false;
  std::atomic<unsigned> terminations_{0};
  std::atomic<bool> stopped_{false};
};

}  // namespace farheap
