#include "preload/helper/worker_pool.h"

#include <linux/futex.h>
#include <sched.h>

#include <algorithm>

#include "preload/helper/state.h"

namespace farheap::helper {
namespace {

// Each is about as long as a part takes.
constexpr int kPausesBeforeSleep = 3000;
constexpr int kYieldsBeforeSleep = 200;

}  // namespace

void WorkerPool::start(State& state, std::size_t workers) {
  constexpr unsigned long kThread = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
  const auto body = [](void* argument) -> int {
    State& own = *static_cast<State*>(argument);
    confine(own);
    ++own.workers.confined_;
    raw::call(SYS_futex, &own.workers.confined_, FUTEX_WAKE_PRIVATE, 1);
    own.workers.serve();
  };
  for (; started_ < std::min(workers, Order::kMaxParts - 1); ++started_) {
    void* const stack_top = state.address_of(area::kWorkerStacks + (started_ + 1) * area::kWorkerStackPages);
    if (raw::failed(processor::clone_task(kThread, stack_top, body, &state, nullptr))) break;
  }
  for (std::uint32_t seen = 0; (seen = confined_) < started_;)
    raw::call(SYS_futex, &confined_, FUTEX_WAIT_PRIVATE, seen, nullptr);
}

void WorkerPool::share(std::size_t count) {
  loop_.open(count);
  ++opened_;
  if (const std::size_t awake = width() - sleepers_; awake < count)
    raw::call(SYS_futex, &opened_, FUTEX_WAKE_PRIVATE, count - awake);
  work();
  for (int pauses = 0; pauses < kPausesBeforeSleep && !loop_.is_finished(); ++pauses) processor::pause();
  for (std::uint32_t seen = finished_by_worker_; !loop_.is_finished(); seen = finished_by_worker_)
    raw::call(SYS_futex, &finished_by_worker_, FUTEX_WAIT_PRIVATE, seen, nullptr);
}

std::size_t WorkerPool::work() {
  return loop_.work([this](std::size_t index) { call_(task_, index); });
}

void WorkerPool::serve() {
  for (int yields = kYieldsBeforeSleep;;) {
    const std::uint32_t opened = opened_;
    if (work() > 0) {
      yields = 0;
      ++finished_by_worker_;
      if (loop_.is_finished()) raw::call(SYS_futex, &finished_by_worker_, FUTEX_WAKE_PRIVATE, 1);
    } else if (++yields < kYieldsBeforeSleep) {
      raw::call(SYS_sched_yield);
    } else {
      ++sleepers_;
      raw::call(SYS_futex, &opened_, FUTEX_WAIT_PRIVATE, opened, nullptr);
      --sleepers_;
      yields = 0;
    }
  }
}

}  // namespace farheap::helper
