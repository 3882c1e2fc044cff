// Loops of all sizes through a pool, with pauses in which its threads fall asleep. Under ThreadSanitizer it
// also shows that plain memory passes safely between the owner and the workers.
#include <algorithm>
#include <cstdio>
#include <thread>
#include <vector>

#include "core/base/log.h"
#include "core/base/random.h"
#include "preload/agent/workers/worker_pool.h"

int main() {
  using namespace farheap;
  constexpr std::size_t kMostThreads = 4;
  Random random{1};
  Counter started;
  std::size_t by_workers = 0;
  WorkerPool pool{started};
  for (int loop = 0; loop < 3000; ++loop) {
    std::vector<int> visits(1 + random.below(12), loop);
    std::vector<std::thread::id> visitors(visits.size());
    // One in a while outlasts the owner's polling.
    const std::chrono::microseconds pause{random.one_in(10) ? 200 : 0};
    const auto visit = [&](std::size_t index) {
      std::this_thread::sleep_for(pause);
      ++visits[index];
      visitors[index] = std::this_thread::get_id();
    };
    const std::size_t threads = 1 + random.below(kMostThreads);
    const std::size_t own = pool.run(threads, visits.size(), IndexTask{visit}).count;
    CHECK(std::ranges::count(visits, loop + 1) == std::ssize(visits));
    CHECK(std::ranges::count(visitors, std::this_thread::get_id()) == static_cast<std::ptrdiff_t>(own));
    by_workers += visits.size() - own;
    if (random.one_in(20)) std::this_thread::sleep_for(std::chrono::microseconds{300});
  }
  CHECK(started.get() == kMostThreads - 1 && by_workers > 0);
  std::printf("workers took %zu indices\n", by_workers);
}
