// A node's sockets: control connections and lanes, each under an id that is never reused and is also its
// token in an epoll set. Every call is made under the node's lock.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "core/settings/node_url.h"
#include "transport/os/poller.h"
#include "transport/server/lanes.h"
#include "transport/wire/frame_stream.h"

namespace farheap {

struct Connection {
  enum class Stage : std::uint8_t { kAwaitingHello, kAwaitingProof, kGreeted };
  struct PendingGrant {
    std::uint64_t slab = 0;
    wire::Frame reply;
  };

  std::uint64_t id = 0;
  wire::FrameStream stream;
  Scheme scheme = Scheme::kShm;
  Stage stage = Stage::kAwaitingHello;
  wire::Transcript transcript;
  bool is_admin = false;
  std::uint64_t session = 0;
  Instant deadline = kNever;  // It is closed if it has no session by then.
  bool awaits_extension = false;
  std::optional<PendingGrant> pending_grant;  // Answered once the slab is allocated.
  bool news_unseen = false;
  std::uint64_t news_version = 0;  // The last that it was sent.
  std::uint32_t events = EPOLLIN;

  // Replies keep the order of requests, and a client that does not read them is not read from.
  bool takes_requests() const {
    constexpr std::size_t kMaxUnsentBytes = 4 * kMaxFrameBytes;
    return !awaits_extension && !pending_grant && !stream.is_passing() &&
           stream.unsent_bytes() < kMaxUnsentBytes;
  }
};

class Connections {
 public:
  // Tokens below this are the caller's own.
  static constexpr std::uint64_t kFirstId = 1U << 16;

  Connections(Poller& poller, Lanes& lanes, std::size_t limit)
      : poller_(poller), lanes_(lanes), limit_(limit) {}

  Lanes& lanes() { return lanes_; }

  std::size_t count() const { return controls_.size() + lanes_.count(); }
  Status check_room() const;

  Result<Connection*> add(Descriptor socket, Scheme scheme, Instant deadline);
  Connection* find(std::uint64_t id);
  void set_deadline(Connection& connection, Instant deadline);
  // The lane takes over the id and the socket of the connection, which is destroyed.
  void turn_into_lane(std::uint64_t id, std::unique_ptr<Lane> lane);
  // Closes a connection or a lane, if it is still there.
  void close(std::uint64_t id);

  // Sends what is queued. A failure closes nothing here: the connection's next event reports it.
  void flush(Connection& connection);

  // The earliest time at which a handshake is due, and those that are due at `now`.
  Instant next_deadline();
  std::vector<std::uint64_t> due(Instant now);

 private:
  Instant deadline_of(std::uint64_t id);

  Poller& poller_;
  Lanes& lanes_;
  std::size_t limit_;
  std::uint64_t next_id_ = kFirstId;
  std::unordered_map<std::uint64_t, Connection> controls_;
  std::vector<std::uint64_t> timed_;  // Ids that may have a deadline.
};

}  // namespace farheap
