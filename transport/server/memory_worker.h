// A thread that prepares new memory and gives old memory back, so that the node's loop does neither.
// Any thread may call it.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "transport/server/backing.h"

namespace farheap {

class MemoryWorker {
 public:
  MemoryWorker() = default;
  MemoryWorker(const MemoryWorker&) = delete;
  ~MemoryWorker() { stop(); }

  Status start();
  // Leaves what is queued, then or later, as it is.
  void stop();

  void prepare(std::shared_ptr<Backing> backing);
  void discard(std::shared_ptr<Backing> backing);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::shared_ptr<Backing>> to_prepare_;
  std::deque<std::shared_ptr<Backing>> to_discard_;
  bool stopping_ = false;
  std::optional<pthread_t> thread_;
};

}  // namespace farheap
