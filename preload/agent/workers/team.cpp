#include "preload/agent/workers/team.h"

#include "transport/os/clock.h"

namespace farheap {

std::size_t ThreadAllowance::spare_beside(std::size_t helpers) const {
  const std::size_t threads = most.load();
  return threads - std::min(threads, helpers);
}

std::size_t Team::width() const { return gauge_.width(); }

void Team::run(std::size_t count, Duration work, const IndexTask& task) {
  const bool is_enough = work >= 2 * WorkerGauge::kLeastShare;
  const Instant start = is_enough ? monotonic_now() : Instant{};
  const std::size_t threads = std::min(gauge_.threads_for(work), count);
  if (threads > 1) {
    const WorkerPool::OwnShare own = pool_.run(threads, count, task);
    const auto each = own.count > 0 ? (own.ended - start) / own.count : work / count;
    return gauge_.on_work(monotonic_now() - start, each * count);
  }
  for (std::size_t index = 0; index < count; ++index) task(index);
  if (!is_enough) return;
  const Duration taken = monotonic_now() - start;
  gauge_.on_work(taken, taken);
}

// Two teams may take the same spare thread, until the next review.
void Team::review(Instant now, bool is_busy) {
  const std::size_t others = allowance_.at_work.load() - at_work_;
  const std::size_t most = allowance_.most.load();
  gauge_.review(now, is_busy ? most - std::min(most, others) : 1);
  const std::size_t at_work = is_busy ? gauge_.width() : 0;
  allowance_.at_work += at_work - std::exchange(at_work_, at_work);
}

}  // namespace farheap
