// Loops of all sizes through a pool, with pauses in which its threads fall asleep. Under ThreadSanitizer it
// also shows that plain memory passes safely between the owner and the workers. Then two teams earn their
// threads.
#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>
#include <vector>

#include "core/base/log.h"
#include "core/base/random.h"
#include "preload/agent/workers/team.h"
#include "transport/os/clock.h"

namespace farheap {
namespace {

constexpr std::size_t kMostThreads = 4;

void share_loops() {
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

// Tasks that sleep gain from threads however few the cores are.
void load_until(Team& team, std::size_t width) {
  constexpr std::chrono::milliseconds kTask{2};
  for (const Instant end = deadline_in(std::chrono::seconds{60}); team.width() != width;) {
    CHECK(monotonic_now() < end);
    std::array<int, 8> visits{};
    team.run(visits.size(), visits.size() * kTask, [&](std::size_t index) {
      std::this_thread::sleep_for(kTask);
      ++visits[index];
    });
    CHECK(std::ranges::count(visits, 1) == std::ssize(visits));
    team.review(monotonic_now(), true);
  }
}

void share_an_allowance() {
  ThreadAllowance allowance{.most = kMostThreads};
  Counter started;
  Team first{allowance, started};
  Team second{allowance, started};
  load_until(first, kMostThreads);
  CHECK(allowance.at_work == kMostThreads && started.get() > 0);
  second.review(monotonic_now(), true);
  first.review(monotonic_now(), true);
  CHECK(second.width() == 1 && allowance.at_work <= kMostThreads);
  first.review(monotonic_now(), false);
  CHECK(first.width() == 1 && allowance.at_work == 1);
  load_until(second, kMostThreads);
}

}  // namespace
}  // namespace farheap

int main() {
  farheap::share_loops();
  farheap::share_an_allowance();
}
