// GNU sort over Soft-RoCE. Runs in the guest.
#include "tests/programs/scenario.h"

namespace farheap::testing {
namespace {

constexpr std::uint64_t kSortLimitBytes = 6 * kMiB;
constexpr std::uint64_t kLines = 23'000;
constexpr std::size_t kLineBytes = 1100;
constexpr std::uint64_t kShuffle = 7919;  // A prime.
constexpr std::uint64_t kMinPagesPerDoorbell = 16;

// Shuffled in blocks that come in reverse order: a full shuffle would take minutes under emulation.
std::string numbered_lines(bool shuffled) {
  constexpr std::uint64_t kBlock = 1000;
  std::string text;
  for (std::uint64_t line = 0; line < kLines; ++line) {
    const std::uint64_t number =
        shuffled ? kLines - kBlock - round_down(line, kBlock) + line * kShuffle % kBlock : line;
    text += std::to_string(kLines * 10 + number) +
            std::string(kLineBytes, static_cast<char>('a' + number % 26)) + '\n';
  }
  return text;
}

}  // namespace

Test(rdma, sort_with_a_heap_four_times_its_limit_and_an_ordinary_memlock, .timeout = 240) {
  const NodeProcess node{{.listen = "rdma", .capacity = "256M"}};
  const TemporaryDirectory directory;
  write_file(directory / "input", numbered_lines(true));
  // Root may lock any amount unless it gives up the capability.
  const Arguments sort{
      "prlimit", "--memlock=8388608", "setpriv",          "--bounding-set=-ipc_lock", "sort", "-S",
      "200M",    "--parallel=1",      directory / "input"};
  // These lines would compress so well that few pages crossed the link.
  ProcessOptions options =
      paged_to(node.url(), {{"FARHEAP_LOCAL", "6M"}, {"FARHEAP_COMPRESS", "0"}, {"LC_ALL", "C"}});
  options.timeout = 3 * kPatience;
  const PagedOutcome outcome = run_paged(sort, options);

  cr_assert(outcome.status == 0, "%s", outcome.describe().c_str());
  cr_assert(outcome.out == numbered_lines(false));
  cr_assert(!outcome.reports.empty(), "%s", outcome.describe().c_str());
  const Json& report = outcome.reports.back();
  cr_assert(report.count("remote_peak_bytes") >= 3 * kSortLimitBytes, "%s", report.source().c_str());
  cr_assert(report.count("write_doorbells") > 0 &&
                report.count("pages_written") >= kMinPagesPerDoorbell * report.count("write_doorbells"),
            "%s", report.source().c_str());
}

}  // namespace farheap::testing
