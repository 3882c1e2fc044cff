// The lanes that one of a node's threads serves, and when each is due. Every call is made under the node's
// lock. Any thread may add or close a lane, and only the loop's own serves them.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "transport/os/poller.h"
#include "transport/server/lane.h"

namespace farheap {

class LaneLoop {
 public:
  // A lane's id is its token in `poller`.
  explicit LaneLoop(Poller& poller) : poller_(poller) {}

  std::size_t count() const { return lanes_.size(); }
  bool serves(std::uint64_t session) const;
  Status add(std::uint64_t id, std::unique_ptr<Lane> lane);
  Lane* find(std::uint64_t id);
  // When it returns, the lane moves no more bytes.
  void close(std::uint64_t id);
  // After a promotion: arranges the lane's next turn.
  void schedule(std::uint64_t id);

  Instant next_deadline();
  // Gives a turn to the lanes among `events`, and to those that are due. It may let go of the lock meanwhile.
  void serve(std::span<epoll_event> events);

 private:
  struct WatchedLane {
    std::shared_ptr<Lane> lane;
    std::uint32_t events = EPOLLIN;
    std::uint64_t last_turn = 0;
  };

  void serve(std::uint64_t id, bool readable);
  Instant deadline_of(std::uint64_t id);

  Poller& poller_;
  std::unordered_map<std::uint64_t, WatchedLane> lanes_;
  std::vector<std::uint64_t> timed_;  // Ids that may have a deadline.
  std::vector<std::uint64_t> due_;
  std::uint64_t turns_ = 0;
};

}  // namespace farheap
