// costs [RUNS]: measures what each option costs, and the pause when a node is killed or stopped, and
// prints medians as the tables of docs/failures.md. It is a benchmark: run it on a quiet machine.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "tests/failures/paged_holder.h"
#include "transport/os/clock.h"

namespace farheap::testing {
namespace {

const HolderOptions& sizes() {
  static const HolderOptions options{.heap_mib = 256, .local_mib = 64};
  return options;
}

constexpr Duration kChurnTime = std::chrono::milliseconds{400};

double milliseconds_of(const std::function<void()>& work) {
  const Instant began = monotonic_now();
  work();
  return std::chrono::duration<double, std::milli>(monotonic_now() - began).count();
}

// Prints the median of each column of `runs` measurements.
void print_row(const char* name, unsigned runs, const std::function<std::vector<double>()>& measure) {
  std::vector<std::vector<double>> rows(runs);
  std::ranges::generate(rows, measure);
  std::printf("| %s |", name);
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    std::ranges::sort(rows, {}, [&](const std::vector<double>& row) { return row[column]; });
    std::printf(" %.1f |", rows[runs / 2][column]);
  }
  std::printf("\n");
  std::fflush(stdout);
}

std::vector<double> microseconds_per_page(Environment settings, const char* capacity) {
  const Nodes nodes(3, {.capacity = capacity});
  settings["FARHEAP_REMOTE"] = nodes.urls();
  PagedHolder holder(settings, sizes());
  const auto pages = static_cast<double>(sizes().heap_mib * kMiB) / kPageBytes;
  std::vector<double> times;
  for (const char* order : {"fill", "check", "scatter"}) {
    times.push_back(milliseconds_of([&] { holder.order(order); }) * 1000 / pages);
  }
  holder.finish();
  return times;
}

// The longest pause, and the time until every page has its copies again. Signal 0 harms nothing.
std::vector<double> after_signal(int signal) {
  Nodes nodes(3, {});
  PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_REDUNDANCY", "2"}}, sizes());
  holder.order("fill");
  const std::size_t victim = nodes.by_use().front();
  holder.begin_churn();
  std::this_thread::sleep_for(kChurnTime);
  nodes[victim].process().signal(signal);
  const double rebuild = signal == 0 ? 0 : milliseconds_of([&] { await_rebuild(holder, victim); });
  std::this_thread::sleep_for(kChurnTime);
  const double pause = std::stod(holder.order("stop")) / 1000;
  holder.order("check");
  holder.finish();
  return {pause, rebuild};
}

void measure(unsigned runs) {
  const TemporaryDirectory spill;
  const auto option = [&](const char* name, const Environment& settings, const char* capacity) {
    print_row(name, runs, [&] { return microseconds_per_page(settings, capacity); });
  };
  std::puts("| Option | Write in order, µs a page | Read in order | Read at random |\n|---|---|---|---|");
  option("none", {}, "1G");
  option("`FARHEAP_REDUNDANCY=2`", {{"FARHEAP_REDUNDANCY", "2"}}, "1G");
  option("`FARHEAP_REDUNDANCY=3`", {{"FARHEAP_REDUNDANCY", "3"}}, "1G");
  option("`FARHEAP_ENCRYPT=1`", {{"FARHEAP_ENCRYPT", "1"}}, "1G");
  option("`FARHEAP_SPILL`, nodes full", {{"FARHEAP_SPILL", spill.path()}}, "1M");

  std::puts("\n| One of three nodes, two copies | Longest pause, ms | Rebuilt after, ms |\n|---|---|---|");
  print_row("left alone", runs, [] { return after_signal(0); });
  print_row("killed", runs, [] { return after_signal(SIGKILL); });
  print_row("stopped", runs, [] { return after_signal(SIGSTOP); });
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) {
  const unsigned runs = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 5;
  if (argc > 2 || runs == 0) {
    std::fputs("usage: costs [RUNS]\n", stderr);
    return 2;
  }
  farheap::testing::measure(runs);
}
