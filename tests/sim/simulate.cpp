// simulate FIRST_SEED [COUNT]: runs the simulator, and prints each seed that breaks a promise.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "tests/sim/simulation.h"

int main(int argc, char** argv) {
  using namespace farheap::sim;
  if (argc < 2 || argc > 3) {
    std::fputs("usage: simulate FIRST_SEED [COUNT]\n", stderr);
    return 2;
  }
  const std::uint64_t first = std::strtoull(argv[1], nullptr, 10);
  const std::uint64_t count = argc == 3 ? std::strtoull(argv[2], nullptr, 10) : 1;
  Tally tally;
  std::uint64_t failures = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    try {
      Simulation(seed).run(tally);
    } catch (const Violation& violation) {
      std::printf("seed %" PRIu64 ": %s\n", seed, violation.what());
      ++failures;
    }
  }
  std::printf("%" PRIu64 " of %" PRIu64 " seeds failed. Pages written %" PRIu64 ", fetched %" PRIu64
              ", found corrupt %" PRIu64 "; reconnections %" PRIu64 ", forks %" PRIu64 ", recalls %" PRIu64
              ", drains %" PRIu64 ", runs that spilled %" PRIu64
              ", processes that lost a page and said so %" PRIu64 "\n",
              failures, count, tally.pages_written, tally.pages_fetched, tally.checksum_failures,
              tally.reconnections, tally.forks, tally.recalls, tally.drains, tally.spills, tally.deaths);
  return failures == 0 && count > 0 ? 0 : 1;
}
