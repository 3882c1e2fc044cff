// The node's end of one tcp lane. It executes instructions in order, receiving large writes straight into
// their slab and sending reads straight from it. Every call is made under the node's lock, and none blocks.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "core/channel/notify_policy.h"
#include "transport/os/io_queue.h"
#include "transport/server/area.h"
#include "transport/wire/lane_frames.h"
#include "transport/wire/limits.h"

namespace farheap {

class Lane {
 public:
  // Whose lane it is.
  struct Owner {
    std::uint64_t session = 0;
    std::uint32_t channel = 0;
    bool urgent = false;
  };

  // What a lane does beyond itself. Neither call may destroy a lane.
  class Host {
   public:
    virtual ~Host() = default;
    virtual void on_promotion(const Owner& owner, std::uint32_t number) = 0;
    virtual void on_watched_area_changed(Area& area) = 0;
  };

  Lane(Descriptor socket, const Owner& owner, const Holdings& holdings, std::unique_ptr<NotifyPolicy> policy,
       Host& host, NodeStats& stats, std::recursive_mutex& node_lock);

  // Takes one turn, which moves a bounded number of bytes. False when the lane is to be closed. The caller
  // holds the lock just once, and the lane lets go of it while the kernel moves the bytes of slabs.
  bool serve(bool readable);
  // From any thread. When it returns, no more bytes move.
  void cut_off();

  // Announces instruction `number` as soon as it is done, in this lane's next turn at the earliest.
  void promote(std::uint32_t number);

  // When the next turn is due: on these epoll events, or at this time.
  std::uint32_t events() const;
  Instant deadline() const;

  const Owner& owner() const { return owner_; }
  int socket() const { return socket_.get(); }

 private:
  static constexpr std::size_t kStagingBytes = 32 * kKiB;
  static constexpr std::size_t kScratchBytes = 32 * kKiB;

  template <typename Call>
  auto moving_bytes(Call call);
  bool receive();
  void execute_staged();
  bool has_room_for(const wire::LaneRequest& request) const;
  // False if the request must wait for more of its bytes.
  bool execute(const wire::LaneRequest& request);
  void read(const wire::LaneRequest& request, const std::shared_ptr<Area>& area);
  void write(const wire::LaneRequest& request, const std::shared_ptr<Area>& area);
  void finish_write();
  void refuse(Error error);

  std::span<std::byte> queue_reply(Error error, std::size_t copied_bytes);
  void complete(Mark mark);
  void announce();
  void send();

  std::span<std::byte> staged() {
    return std::span{staging_}.subspan(staged_begin_, staged_end_ - staged_begin_);
  }
  bool has_announced_bytes() const { return replies_.moved_bytes() < announced_end_; }

  Descriptor socket_;
  Owner owner_;
  const Holdings& holdings_;
  std::unique_ptr<NotifyPolicy> policy_;
  Host& host_;
  NodeStats& stats_;
  std::recursive_mutex& node_lock_;
  std::mutex moving_;          // Held in place of the node's lock.
  bool uses_regions_ = false;  // Other sessions may use those too, so it keeps the node's lock.

  std::array<std::byte, kStagingBytes> staging_;
  std::size_t staged_begin_ = 0;
  std::size_t staged_end_ = 0;
  bool last_write_was_large_ = false;

  // The write whose bytes are still arriving.
  struct {
    std::shared_ptr<Area> area;
    std::span<std::byte> missing;
    Mark mark = Mark::kNone;
  } write_;

  // Replies point into `scratch_` and into `sources_`. Both are reset whenever all replies have left.
  IoQueue replies_{2 * kMaxInFlight};
  std::array<std::byte, kScratchBytes> scratch_;
  std::size_t scratch_used_ = 0;
  std::vector<std::shared_ptr<Area>> sources_;
  std::uint64_t announced_end_ = 0;

  std::uint32_t last_number_ = 0;
  std::optional<std::uint32_t> promoted_;
  bool promotion_due_ = false;
  std::size_t turn_bytes_left_ = 0;
  bool socket_full_ = false;
  bool stalled_ = false;  // Until the replies have left: a client that does not read is not read from.
  bool refused_ = false;  // The last reply is queued, and all further input is dropped.
  bool closed_ = false;
};

}  // namespace farheap
