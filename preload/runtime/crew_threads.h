// Worker threads that install pages for the pager while it has a backlog. The pager's thread calls it.
#pragma once

#include <array>
#include <atomic>

#include "core/paging/host.h"
#include "core/paging/policy/worker_governor.h"
#include "preload/guest/mailbox.h"
#include "preload/guest/own_thread.h"

namespace farheap {

// The cores that the calling thread may run on.
unsigned usable_cores();

class CrewThreads final : public Crew {
 public:
  static constexpr unsigned kMaxWorkers = 4;

  // On a thread of the program. `pager` is rung when a job ends.
  CrewThreads(unsigned workers, Doorbell& pager);

  void start(Job& job, std::size_t pages) override;

  // After each step of the pager. `crowd` is whether several threads were waiting for pages.
  void observe(Instant now, bool crowd);
  // Runs a job that no worker has taken yet. False if there is none.
  bool lend_a_hand();
  // Whether a job has ended since the last call.
  bool take_news() { return has_news() && news_.exchange(false, std::memory_order_acquire); }
  bool has_news() const { return news_.load(std::memory_order_relaxed); }
  unsigned workers() const { return governor_.workers(); }

  // Ends the threads. They start again when needed, with the credentials that the pager has then.
  void dismiss();
  // For when the threads are gone, as in a fork child.
  void forget_threads();

 private:
  static constexpr std::uint32_t kQueueJobs = 16;

  static void work(void* self);
  void await_job();
  Job* claim();
  bool hire();

  Doorbell& pager_;
  std::array<OwnThread, kMaxWorkers> threads_;
  unsigned prepared_ = 0;
  unsigned running_ = 0;
  WorkerGovernor governor_{0};
  bool crowd_ = false;
  bool backlog_ = false;  // There was a job worth sharing since the last `observe`.

  std::array<std::atomic<Job*>, kQueueJobs> queue_{};
  std::atomic<std::uint32_t> queued_{0};
  std::atomic<std::uint32_t> claimed_{0};
  FutexWord calls_{0};  // Changes whenever sleeping workers should look again.
  std::atomic<unsigned> awake_{0};
  std::atomic<bool> dismissed_{false};
  std::atomic<bool> news_{false};
  std::atomic<bool> crowded_{false};
};

}  // namespace farheap
