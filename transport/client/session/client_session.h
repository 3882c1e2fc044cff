// The one implementation of Session. client_session.cpp has its life: opening, channels and resuming;
// client_areas.cpp has what it holds and hears: slabs, regions, watches and notices.
#pragma once

#include <deque>
#include <map>

#include "transport/channels/shm/shared_areas.h"
#include "transport/client/session/link.h"
#include "transport/client/session/session.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap {

class ClientSession final : public Session {
 public:
  ClientSession(NodeUrl url, const SocketAddress& address, SessionOptions options, Link link);
  Status open(Instant deadline);

  const NodeUrl& url() const override { return url_; }
  const NodeStats& node() const override { return node_; }
  const std::string& bulletin() const override { return bulletin_; }
  Result<NodeStats> query_stats(Instant deadline) override;
  Result<std::string> ask_extension(std::string_view request, Instant deadline) override;

  Result<std::unique_ptr<Channel>> open_channel(Instant deadline) override;
  Status resume(Instant deadline) override;
  bool broken() const override { return !link_.good(); }
  int descriptor() const override { return broken() ? -1 : link_.socket(); }
  void set_leaving(bool leaving) override;
  Status goodbye(Instant deadline) override;

  Result<RemoteArea> grant_slab(std::uint64_t bytes, Instant deadline) override;
  Result<OpenedRegion> open_region(const RegionRequest& request, Instant deadline) override;
  Status remove_region(std::string_view name, Instant deadline) override;
  void release(const RemoteArea& area) override;

  Status watch(const RemoteArea& region, std::uint64_t offset, std::uint64_t seen,
               std::uint64_t tag) override;
  void unwatch(std::uint64_t tag) override;
  Status wake(const RemoteArea& region) override;
  std::optional<Notice> take_notice() override;

 private:
  struct Held {
    std::size_t opens = 0;
    bool is_region = false;
  };
  struct Watching {
    std::uint64_t number = 0;
    std::uint64_t tag = 0;
    std::uint64_t region = 0;
  };

  Status named(const Status& failure) const { return within(failure, label_); }
  Status check_connected() const;

  template <typename Request>
  Result<typename Request::Reply> call(const Request& request, Instant deadline,
                                       Descriptor* passed = nullptr) {
    if (Status status = check_connected(); !status.ok()) return status;
    Result<typename Request::Reply> reply = link_.call(request, deadline, passed);
    if (!reply.ok()) return named(reply.status());
    return reply;
  }

  Result<Descriptor> open_lane(const wire::AttachLane& request, Instant deadline);
  Result<std::unique_ptr<Channel>> open_tcp_channel(Instant deadline);
  Result<std::unique_ptr<Channel>> open_rdma_channel(Instant deadline);
  Status reattach(Instant deadline);
  void take_over(wire::Opened opened);

  Result<RemoteArea> admit(const wire::Granted& granted, Descriptor file, bool is_region);
  Status settle_account(Instant deadline);
  Status check_region(const RemoteArea& region) const;
  void hear(const wire::Frame& frame);
  void hear_news(bool draining, std::string bulletin);

  NodeUrl url_;
  std::string label_;
  SocketAddress address_;
  SessionOptions options_;
  Link link_;
  wire::Ticket ticket_;
  wire::Medium medium_ = wire::Medium::kStream;
  NodeStats node_;
  std::string bulletin_;
  bool leaving_ = false;
  bool told_draining_ = false;

  std::map<std::uint64_t, Held> held_;
  std::shared_ptr<SharedAreas> shared_areas_;  // On kFiles.
  // The node knows a watch by a number that is never reused, so a late notice cannot fire a newer watch.
  std::vector<Watching> watches_;
  std::uint64_t last_watch_ = 0;
  std::deque<Notice> notices_;

  std::uint32_t last_channel_ = 0;
  std::map<std::uint32_t, std::weak_ptr<void>> rdma_channels_;
};

}  // namespace farheap
