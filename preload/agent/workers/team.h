// A pager thread's workers: as many as its load has earned, and the job can spare. For that thread.
#pragma once

#include <atomic>

#include "core/paging/policy/worker_gauge.h"
#include "preload/agent/workers/worker_pool.h"

namespace farheap {

// What the teams of a job share. Any thread.
struct ThreadAllowance {
  // The workers that a new helper may start, if there are then so many helpers.
  std::size_t spare_beside(std::size_t helpers) const;

  std::atomic<std::size_t> most{1};
  std::atomic<std::size_t> at_work{0};  // Busy pager threads, and their workers.
};

class Team final : public Workers {
 public:
  Team(ThreadAllowance& allowance, Counter& started) : allowance_(allowance), pool_(started) {}

  std::size_t width() const override;
  void run(std::size_t count, Duration work, const IndexTask& task) override;

  // At regular times while the thread is busy, and once more after that.
  void review(Instant now, bool is_busy);
  void set_cores(const cpu_set_t& cores) { pool_.set_cores(cores); }

 private:
  ThreadAllowance& allowance_;
  WorkerPool pool_;
  WorkerGauge gauge_;
  std::size_t at_work_ = 0;  // Its part of the job's.
};

}  // namespace farheap
