// Jobs under a real memory cap, with default settings.
#include <criterion/criterion.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "tests/support/product.h"

namespace farheap::testing {
namespace {

constexpr int kNoCgroup = 77;
constexpr unsigned kCapMiB = 64;

// `script` is for sh, and finds the fillers and `farheap` as commands.
PagedOutcome run_capped(const std::string& script, const Environment& settings, unsigned cap_mib = kCapMiB) {
  const TemporaryDirectory directory;
  ProcessOptions options{.environment = settings, .timeout = 4 * kPatience};
  options.environment["FARHEAP_REPORT"] = directory / "report";
  options.environment["PATH"] = build_path("tests/caps:") + build_path("tools:") + "/usr/bin:/bin";
  const Outcome outcome =
      run({source_path("tests/lab/under-cap"), std::to_string(cap_mib), "sh", "-ec", script}, options);
  if (outcome.status == kNoCgroup) cr_skip_test("no memory cgroup can be made here");
  return {outcome, read_reports(directory / "report")};
}

void assert_finishes(const PagedOutcome& outcome) {
  cr_assert(outcome.status == 0 && outcome.total("pages_evicted") >= 16 * kMiB / kPageBytes,
            "%lu evicted; %s", outcome.total("pages_evicted"), outcome.describe().c_str());
}

void assert_finishes_over(const char* transport, const std::string& script, unsigned cap_mib = kCapMiB) {
  const NodeProcess node{{.listen = transport, .capacity = "512M"}};
  assert_finishes(run_capped(script, {{"FARHEAP_REMOTE", node.url()}}, cap_mib));
}

}  // namespace

TestSuite(cap, .timeout = 300);

Test(cap, kills_without_farheap) { cr_assert_eq(run_capped("filler heap 128", {}).status, 128 + SIGKILL); }

Test(cap, heap_over_tcp) { assert_finishes_over("tcp", "farheap run filler heap 128"); }
Test(cap, heap_over_shm) { assert_finishes_over("shm", "farheap run filler heap 128"); }
Test(cap, both_sides_of_a_fork) { assert_finishes_over("shm", "farheap run filler fork 96"); }

TestSuite(kinds, .timeout = 300);

Test(kinds, static_array) { assert_finishes_over("shm", "farheap run static-filler static 128"); }
Test(kinds, stack_of_a_thread) { assert_finishes_over("shm", "farheap run filler stack 128"); }
Test(kinds, small_mappings) { assert_finishes_over("shm", "farheap run filler pieces 128"); }
Test(kinds, shared_memory_gets_room) { assert_finishes_over("shm", "farheap run filler beside-shared 128"); }
Test(kinds, hundred_small_processes) { assert_finishes_over("shm", "farheap run filler processes 512", 256); }
Test(kinds, limit_above_the_cap) { assert_finishes_over("tcp", "farheap run --local 1G filler heap 128"); }
Test(kinds, no_node) { assert_finishes(run_capped("farheap run filler heap 128", {})); }

Test(kinds, ranks_that_are_started_apart) {
  assert_finishes_over("tcp", R"(for rank in 1 2 3; do farheap run filler heap 64 & ranks="$ranks $!"; done
                                 for rank in $ranks; do wait $rank; done)",
                       96);
}

Test(kinds, pages_that_compress) {
  const NodeProcess node;
  const PagedOutcome outcome =
      run_capped("farheap run --compress filler fork 192", {{"FARHEAP_REMOTE", node.url()}});
  assert_finishes(outcome);
  cr_expect_gt(outcome.total("tier_hits"), 1024);
}

// Evicting a page that fork has shared frees nothing, so the tier may not grow by it.
Test(kinds, shared_pages_that_compress) {
  const NodeProcess node{{.capacity = "1G"}};
  const PagedOutcome outcome =
      run_capped("farheap run --compress filler family 192", {{"FARHEAP_REMOTE", node.url()}}, 128);
  assert_finishes(outcome);
  cr_expect_gt(outcome.total("tier_hits"), 1024);
}

Test(kinds, programs_on_four_pager_threads) {
  for (const char* transport : {"shm", "tcp"}) {
    const NodeProcess node{{.listen = transport, .capacity = "1G"}};
    const PagedOutcome outcome = run_capped(
        R"(farheap run --threads 4 sh -ec 'for kind in heap fork pieces stack heap fork; do filler $kind 96 & all="$all $!"; done
                                           for one in $all; do wait $one; done')",
        {{"FARHEAP_REMOTE", node.url()}}, 160);
    assert_finishes(outcome);
    cr_expect_eq(outcome.largest("pager_threads"), 4);
  }
}

Test(kinds, idle_program_gives_way_to_one_on_another_thread) {
  const NodeProcess node{{.listen = "shm", .capacity = "512M"}};
  const PagedOutcome outcome =
      run_capped("farheap run --threads 2 sh -c 'filler hold 100 | { read -r _; filler heap 100; }'",
                 {{"FARHEAP_REMOTE", node.url()}}, 128);
  assert_finishes(outcome);
  cr_assert_eq(outcome.reports.size(), 2);
  cr_expect_eq(outcome.largest("pager_threads"), 2);
  for (const Json& report : outcome.reports) cr_expect_gt(report.count("local_peak_bytes"), 40 * kMiB);
}

Test(kinds, job_that_fits_twice_gets_no_agent) {
  const PagedOutcome outcome = run_capped("farheap run filler heap 100", {}, 200);
  cr_assert(outcome.status == 0 && outcome.err.empty() && outcome.reports.empty(), "%s",
            outcome.describe().c_str());
}

Test(kinds, summary_names_the_oom_killer) {
  const PagedOutcome outcome = run_capped("farheap run --summary filler shared 128", {});
  cr_assert(outcome.status == 128 + SIGKILL && contains(outcome.err, "OOM killer"), "%s",
            outcome.describe().c_str());
}

Test(numa, pages_lie_on_the_node_of_the_thread_that_faulted, .timeout = 300) {
  if (access("/sys/devices/system/node/node1/cpu1", F_OK) != 0)
    cr_skip_test("no NUMA node 1 has processor 1");
  const NodeProcess node{{.listen = "shm", .capacity = "128M"}};
  const PagedOutcome outcome =
      run_paged({build_path("tests/caps/numa")},
                {.environment = {{"FARHEAP_LOCAL", "16M"}, {"FARHEAP_REMOTE", node.url()}}});
  cr_assert(outcome.status == 0 && outcome.total("pages_fetched") > 2048, "%s", outcome.describe().c_str());
  std::istringstream percents{outcome.out};
  for (int thread = 0, percent = 0; thread < 2; ++thread)
    cr_expect(percents >> percent && percent >= 80, "%s", outcome.out.c_str());
}

}  // namespace farheap::testing
