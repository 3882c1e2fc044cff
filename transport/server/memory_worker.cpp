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

void MemoryWorker::prepare(std::shared_ptr<Backing> backing, bool awaited) {
  const std::lock_guard lock{mutex_};
  (awaited ? awaited_ : to_prepare_).push_back(std::move(backing));
  has_work_.notify_one();
}

void MemoryWorker::discard(std::shared_ptr<Backing> backing) {
  const std::lock_guard lock{mutex_};
  std::erase(awaited_, backing);
  std::erase(to_prepare_, backing);
  to_discard_.push_back(std::move(backing));
  has_work_.notify_one();
}

MemoryWorker::Backlog* MemoryWorker::most_urgent() {
  // Discarding comes first, so that the node never holds more than it has lent.
  for (Backlog* backlog : {&to_discard_, &awaited_, &to_prepare_}) {
    if (!backlog->empty()) return backlog;
  }
  return nullptr;
}

void MemoryWorker::work() {
  for (;;) {
    std::unique_lock lock{mutex_};
    has_work_.wait(lock, [&] { return stopping_ || most_urgent() != nullptr; });
    if (stopping_) return;
    Backlog& queue = *most_urgent();
    const std::shared_ptr<Backing> backing = queue.front();
    lock.unlock();
    const bool has_more = &queue == &to_discard_ ? backing->discard_step() : backing->prepare_step();
    if (!has_more && &queue == &awaited_) prepared_.signal();
    lock.lock();
    if (!has_more && !queue.empty() && queue.front() == backing) queue.pop_front();
    lock.unlock();  // The last reference unmaps, which takes time.
  }
}

}  // namespace farheap
