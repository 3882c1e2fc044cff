#include "transport/server/memory_worker.h"

#include "transport/os/system_error.h"

namespace farheap {

void MemoryWorker::stop() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  has_work_.notify_one();
  if (thread_) ::pthread_join(*thread_, nullptr);
  thread_.reset();
}

Status MemoryWorker::start() {
  const auto entry = [](void* worker) -> void* {
    static_cast<MemoryWorker*>(worker)->work();
    return nullptr;
  };
  pthread_t thread{};
  errno = ::pthread_create(&thread, nullptr, entry, this);
  if (errno != 0) return system_failure("start a thread");
  thread_ = thread;
  return {};
}

void MemoryWorker::prepare(std::shared_ptr<Backing> backing) {
  const std::lock_guard lock{mutex_};
  to_prepare_.push_back(std::move(backing));
  has_work_.notify_one();
}

void MemoryWorker::discard(std::shared_ptr<Backing> backing) {
  const std::lock_guard lock{mutex_};
  std::erase(to_prepare_, backing);
  to_discard_.push_back(std::move(backing));
  has_work_.notify_one();
}

void MemoryWorker::work() {
  for (;;) {
    std::unique_lock lock{mutex_};
    has_work_.wait(lock, [&] { return stopping_ || !to_prepare_.empty() || !to_discard_.empty(); });
    if (stopping_) return;
    // Discarding comes first, so that the node never holds more than it has lent.
    const bool discarding = !to_discard_.empty();
    auto& queue = discarding ? to_discard_ : to_prepare_;
    const std::shared_ptr<Backing> backing = queue.front();
    lock.unlock();
    const bool has_more = discarding ? backing->discard_step() : backing->prepare_step();
    lock.lock();
    if (!has_more && !queue.empty() && queue.front() == backing) queue.pop_front();
    lock.unlock();  // The last reference unmaps, which takes time.
  }
}

}  // namespace farheap
