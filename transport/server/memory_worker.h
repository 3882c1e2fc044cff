// A thread that prepares new memory and gives old memory back, so that the node's loop does neither.
// Any thread may call it.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "transport/os/poller.h"
#include "transport/server/backing.h"

namespace farheap {

class MemoryWorker {
 public:
  explicit MemoryWorker(Wakeup& prepared) : prepared_(prepared) {}
  MemoryWorker(const MemoryWorker&) = delete;
  ~MemoryWorker() { stop(); }

  Status start();
  // Leaves what is queued, then or later, as it is.
  void stop();

  // An awaited one goes ahead of the others, and `prepared` is signalled when its allocation has ended.
  void prepare(std::shared_ptr<Backing> backing, bool awaited);
  void discard(std::shared_ptr<Backing> backing);

 private:
  using Backlog = std::deque<std::shared_ptr<Backing>>;

  Backlog* most_urgent();
  void work();

  Wakeup& prepared_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  Backlog to_discard_;
  Backlog awaited_;
  Backlog to_prepare_;
  bool stopping_ = false;
  std::optional<pthread_t> thread_;
};

}  // namespace farheap
