#include "preload/agent/workers/worker_pool.h"

#include "transport/host/processor.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

using std::chrono::microseconds;

// Longer than most gaps between the loops of a busy owner.
constexpr Duration kWorkersSpin = microseconds{100};
// A worker that is later than this has lost its core, and may as well have the owner's.
constexpr Duration kOwnersSpin = microseconds{60};
constexpr std::size_t kStackBytes = 256 * kKiB;

}  // namespace

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock{mutex_};
    is_ending_ = true;
  }
  for (Worker& worker : workers_) worker.woken.notify_one();
  workers_.clear();
}

WorkerPool::OwnShare WorkerPool::run(std::size_t threads, std::size_t count, const IndexTask& task) {
  task_ = &task;
  wanted_.store(threads - 1, std::memory_order_relaxed);
  loop_.open(count);
  enlist(threads - 1);
  const OwnShare own{work(), monotonic_now()};
  await_workers();
  return own;
}

// Waking a thread takes the owner microseconds, so each loop adds one at most.
void WorkerPool::enlist(std::size_t workers) {
  for (std::size_t rank = 0; rank < std::min(workers, workers_.size()); ++rank) {
    Worker& worker = workers_[rank];
    if (!worker.is_asleep.load(std::memory_order_relaxed)) continue;
    {
      const std::lock_guard lock{mutex_};
      worker.is_asleep.store(false, std::memory_order_relaxed);
    }
    return worker.woken.notify_one();
  }
  if (workers_.size() >= workers || was_refused_) return;
  const std::size_t rank = workers_.size();
  Worker& worker = workers_.emplace_back();
  was_refused_ =
      !worker.thread.start("farheap-worker", kStackBytes, [this, &worker, rank] { serve(worker, rank); })
           .ok();
  was_refused_ ? workers_.pop_back() : started_.add();
}

// Returns how many indices this thread took.
std::size_t WorkerPool::work() {
  const std::size_t taken = loop_.work([this](std::size_t index) { (*task_)(index); });
  if (taken > 0 && owner_sleeps_.load() && loop_.is_finished()) {
    const std::lock_guard lock{mutex_};
    finished_.notify_one();
  }
  return taken;
}

void WorkerPool::await_workers() {
  const auto is_finished = [this] { return loop_.is_finished(); };
  if (is_finished()) return;
  for (const Instant end = deadline_in(kOwnersSpin); monotonic_now() < end; processor::pause()) {
    if (is_finished()) return;
  }
  std::unique_lock lock{mutex_};
  owner_sleeps_.store(true);
  finished_.wait(lock, is_finished);
  owner_sleeps_.store(false);
}

void WorkerPool::serve(Worker& worker, std::size_t rank) {
  for (;;) {
    for (Instant end = deadline_in(kWorkersSpin); monotonic_now() < end; sched_yield()) {
      if (rank < wanted_.load(std::memory_order_relaxed) && work() > 0) end = deadline_in(kWorkersSpin);
    }
    std::unique_lock lock{mutex_};
    worker.is_asleep.store(true, std::memory_order_relaxed);
    worker.woken.wait(lock, [&] { return is_ending_ || !worker.is_asleep.load(std::memory_order_relaxed); });
    if (is_ending_) return;
  }
}

void WorkerPool::set_cores(const cpu_set_t& cores) {
  for (Worker& worker : workers_) worker.thread.set_cores(cores);
}

}  // namespace farheap
