// Replays a trace with half its peak local, through the real pager and through LRU and the best possible
// eviction, which fetch nothing ahead. Prints what each cost, as JSON.
//
// usage: replay-trace FILE [PERCENT]
#include <err.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <numeric>
#include <set>

#include "tools/bench/replay/instant_pager.h"
#include "tools/bench/replay/trace.h"
#include "tools/bench/setup.h"

namespace farheap::bench {
namespace {

// A page from its first access until it is freed is one life. Lives are numbered from zero.
struct Lives {
  static constexpr std::uint32_t kEnd = 1U << 31;

  std::vector<std::uint32_t> events;  // The life that is accessed, or that ends if kEnd is set.
  std::uint32_t count = 0;
  std::uint64_t peak = 0;
};

std::vector<TraceEvent> read_trace(const char* path) {
  std::ifstream file{path, std::ios::binary | std::ios::ate};
  if (!file) err(1, "cannot read %s", path);
  std::vector<TraceEvent> trace(file.tellg() / sizeof(TraceEvent));
  file.seekg(0).read(reinterpret_cast<char*>(trace.data()), std::ssize(trace) * sizeof(TraceEvent));
  return trace;
}

Lives lives_in(std::span<const TraceEvent> trace) {
  Lives lives;
  std::map<Page, std::uint32_t> living;
  for (const TraceEvent event : trace) {
    if (event.freed_pages == 0) {
      const auto [life, is_new] = living.try_emplace(event.page, lives.count);
      lives.count += is_new ? 1 : 0;
      lives.events.push_back(life->second);
      lives.peak = std::max<std::uint64_t>(lives.peak, living.size());
      continue;
    }
    const Page end = event.page + Page{event.freed_pages};
    for (auto life = living.lower_bound(event.page); life != living.end() && life->first < end;) {
      lives.events.push_back(life->second | Lives::kEnd);
      life = living.erase(life);
    }
  }
  return lives;
}

// Each access gives its page the rank at its place in `ranks`, and the page of the highest rank leaves.
std::uint64_t faults_by_rank(const Lives& lives, std::span<const std::uint32_t> ranks,
                             std::uint64_t capacity) {
  std::set<std::pair<std::uint32_t, std::uint32_t>> resident;
  std::vector<std::uint32_t> rank_of(lives.count);
  std::uint32_t born = 0;
  std::uint64_t faults = 0;
  for (std::size_t time = 0; time < lives.events.size(); ++time) {
    const std::uint32_t life = lives.events[time] & ~Lives::kEnd;
    const bool was_resident = resident.erase({rank_of[life], life}) != 0;
    if (life != lives.events[time]) continue;
    if (life == born) {
      ++born;
    } else if (!was_resident) {
      ++faults;
    }
    if (resident.size() == capacity) resident.erase(std::prev(resident.end()));
    resident.emplace(rank_of[life] = ranks[time], life);
  }
  return faults;
}

std::vector<std::uint32_t> oldest_first(const Lives& lives) {
  std::vector<std::uint32_t> ranks(lives.events.size());
  std::iota(ranks.rbegin(), ranks.rend(), 0);
  return ranks;
}

std::vector<std::uint32_t> next_uses(const Lives& lives) {
  std::vector<std::uint32_t> ranks(lives.events.size());
  std::vector<std::uint32_t> next(lives.count, UINT32_MAX);
  for (std::uint32_t time = ranks.size(); time-- > 0;) {
    if (lives.events[time] < Lives::kEnd) ranks[time] = std::exchange(next[lives.events[time]], time);
  }
  return ranks;
}

void replay(std::span<const TraceEvent> trace, unsigned percent) {
  const Lives lives = lives_in(trace);
  const std::uint64_t capacity = lives.peak * percent / 100;
  const auto machine = std::make_unique<InstantPager>(capacity);
  for (const TraceEvent event : trace) {
    event.freed_pages == 0 ? machine->touch(event.page)
                           : machine->pager.discard({event.page, event.page + Page{event.freed_pages}});
  }
  std::printf(R"({"accesses": %zu, "faults": %lu, "fetched": %lu, "LRU": %lu, "best": %lu})"
              "\n",
              trace.size(), machine->counters.major_faults.get(), machine->counters.pages_fetched.get(),
              faults_by_rank(lives, oldest_first(lives), capacity),
              faults_by_rank(lives, next_uses(lives), capacity));
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) {
  using namespace farheap::bench;
  if (argc < 2 || argc > 3) errx(2, "usage: replay-trace FILE [PERCENT]");
  replay(read_trace(argv[1]), argc == 3 ? number_in(argv[2]) : 50);
}
