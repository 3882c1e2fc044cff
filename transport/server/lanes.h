// All of a node's tcp lanes. The first session's are served by the node's own thread, and each further
// session gets another thread while there can be more. Every call but `stop` is made under the node's lock.
#pragma once

#include <mutex>

#include "transport/os/thread.h"
#include "transport/server/lane_loop.h"

namespace farheap {

class Lanes {
 public:
  // `poller` is that of the node's own thread.
  Lanes(Poller& poller, std::recursive_mutex& lock) : lock_(lock), first_(poller) {}
  Lanes(const Lanes&) = delete;
  ~Lanes() { stop(); }

  // Takes the descriptors for so many more threads. Each starts when it is first needed.
  Status prepare(std::size_t more_threads);
  LaneLoop& first() { return first_; }
  std::recursive_mutex& lock() const { return lock_; }

  std::size_t count() const;
  Status add(std::uint64_t id, std::unique_ptr<Lane> lane);
  Lane* find(std::uint64_t id);
  void close(std::uint64_t id);
  void schedule(std::uint64_t id);
  // Ends the other threads.
  void stop();

 private:
  struct LaneThread {
    Poller poller;
    LaneLoop loop{poller};
    Thread thread;
  };

  LaneLoop& loop_for(std::uint64_t session);
  void run(LaneThread& own);

  std::recursive_mutex& lock_;
  std::optional<Wakeup> stop_;
  LaneLoop first_;
  std::vector<std::unique_ptr<LaneThread>> threads_;
  std::vector<LaneLoop*> loops_{&first_};  // Those that run.
};

}  // namespace farheap
