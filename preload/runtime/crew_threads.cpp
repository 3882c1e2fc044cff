#include "preload/runtime/crew_threads.h"

#include <linux/futex.h>
#include <sched.h>

#include "preload/guest/messages.h"
#include "preload/guest/raw.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

// Handing over a smaller job takes longer than doing it, unless others are waiting behind it.
constexpr std::size_t kLeastPagesToShare = 16;
constexpr std::uint32_t kQueuedJobsPerWorker = 3;
// No job takes this long on a core of its own.
constexpr Duration kCrowdedJob = std::chrono::milliseconds{2};

}  // namespace

unsigned usable_cores() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  return raw::call(SYS_sched_getaffinity, 0, sizeof cores, &cores) > 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

CrewThreads::CrewThreads(unsigned workers, Doorbell& pager) : pager_(pager) {
  static_assert(kMaxWorkers * kQueuedJobsPerWorker <= kQueueJobs);
  while (prepared_ < std::min(workers, kMaxWorkers) && threads_[prepared_].prepare()) ++prepared_;
  governor_ = WorkerGovernor{prepared_};
}

void CrewThreads::start(Job& job, std::size_t pages) {
  const std::uint32_t queued = queued_.load(std::memory_order_relaxed);
  const bool worth_sharing = pages >= kLeastPagesToShare || (crowd_ && prepared_ > 1);
  const bool has_room = queued - claimed_.load(std::memory_order_acquire) < workers() * kQueuedJobsPerWorker;
  backlog_ |= worth_sharing;
  if (!worth_sharing || !has_room || !hire()) return job.run();

  queue_[queued % kQueueJobs].store(&job, std::memory_order_relaxed);
  // Publishes the job to claim(). Sequentially consistent, as is `awake_`, so that either a worker on its
  // way to sleep sees the job or we see that it is not awake.
  queued_.store(queued + 1, std::memory_order_seq_cst);
  if (awake_.load(std::memory_order_seq_cst) >= workers()) return;
  calls_.fetch_add(1, std::memory_order_seq_cst);
  raw::call(SYS_futex, &calls_, FUTEX_WAKE_PRIVATE, 1);
}

bool CrewThreads::hire() {
  if (running_ < workers()) {
    awake_.fetch_add(1, std::memory_order_seq_cst);
    if (threads_[running_].start("farheap-worker", work, this)) {
      ++running_;
    } else {
      awake_.fetch_sub(1, std::memory_order_seq_cst);
      governor_.on_crowding(monotonic_now());
    }
  }
  return running_ > 0;
}

void CrewThreads::observe(Instant now, bool crowd) {
  crowd_ = crowd;
  if (crowded_.load(std::memory_order_relaxed) && crowded_.exchange(false, std::memory_order_relaxed)) {
    governor_.on_crowding(now);
  }
  governor_.observe(now, std::exchange(backlog_, false));
}

Job* CrewThreads::claim() {
  std::uint32_t next = claimed_.load(std::memory_order_relaxed);
  while (next != queued_.load(std::memory_order_acquire)) {
    Job* job = queue_[next % kQueueJobs].load(std::memory_order_relaxed);
    // The release lets start() use the place again.
    if (claimed_.compare_exchange_weak(next, next + 1, std::memory_order_release, std::memory_order_relaxed))
      return job;
  }
  return nullptr;
}

bool CrewThreads::lend_a_hand() {
  Job* job = claim();
  if (job != nullptr) job->run();
  return job != nullptr;
}

void CrewThreads::work(void* self) {
  auto& crew = *static_cast<CrewThreads*>(self);
  messages::mark_own_table();
  while (!crew.dismissed_.load(std::memory_order_seq_cst)) {
    Job* job = crew.claim();
    if (job == nullptr) {
      crew.await_job();
      continue;
    }
    const Instant start = monotonic_now();
    job->run();
    if (monotonic_now() - start > kCrowdedJob) crew.crowded_.store(true, std::memory_order_relaxed);
    crew.news_.store(true, std::memory_order_release);  // To take_news().
    crew.pager_.ring();
  }
}

void CrewThreads::await_job() {
  const std::uint32_t calls = calls_.load(std::memory_order_seq_cst);
  awake_.fetch_sub(1, std::memory_order_seq_cst);
  if (queued_.load(std::memory_order_seq_cst) == claimed_.load(std::memory_order_relaxed) &&
      !dismissed_.load(std::memory_order_seq_cst)) {
    futex_wait(calls_, calls);
  }
  awake_.fetch_add(1, std::memory_order_seq_cst);
}

void CrewThreads::dismiss() {
  dismissed_.store(true, std::memory_order_seq_cst);
  calls_.fetch_add(1, std::memory_order_seq_cst);
  futex_wake_all(calls_);
  for (unsigned index = 0; index < running_; ++index) threads_[index].join();
  forget_threads();
}

void CrewThreads::forget_threads() {
  running_ = 0;
  awake_.store(0, std::memory_order_relaxed);
  dismissed_.store(false, std::memory_order_relaxed);
}

}  // namespace farheap
