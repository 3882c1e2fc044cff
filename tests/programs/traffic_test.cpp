// What does not cross the network, and what a node does not keep.
#include "tests/programs/scenario.h"

namespace farheap::testing {
namespace {

PagedOutcome run_scenario(const std::string& name) {
  const NodeProcess node;
  PagedOutcome outcome = run_paged(scenario(name), paged_to(node.url()));
  assert_paged(outcome);
  assert_within_promise(outcome);
  return outcome;
}

// Each process reads back 1 MiB, and read-ahead may add to that.
void assert_data_stays_far(const std::string& name) {
  const std::uint64_t fetched = run_scenario(name).largest("pages_fetched");
  cr_assert(fetched < kDataPages / 8, "%lu pages were fetched", fetched);
}

std::uint64_t used_bytes(const NodeProcess& node) { return node.stat().count("used_bytes"); }

}  // namespace

TestSuite(traffic, .timeout = 180);

Test(traffic, realloc_moves_no_data) { assert_data_stays_far("--only_realloc"); }
Test(traffic, mremap_moves_no_data) { assert_data_stays_far("--only_mremap"); }
Test(traffic, fork_pulls_nothing_home) { assert_data_stays_far("--only_fork"); }
Test(traffic, system_pulls_nothing_home) { assert_data_stays_far("--only_spawn"); }

Test(traffic, zero_pages_are_never_sent) {
  const std::uint64_t written = run_scenario("--write_zeros").total("pages_written");
  cr_assert(written < kDataPages / 100, "%lu pages were written", written);
}

Test(traffic, unchanged_pages_are_sent_once) {
  const PagedOutcome outcome = run_scenario("--read_four_times");
  cr_assert(outcome.total("pages_evicted") > 3 * kDataPages);
  cr_assert(outcome.total("pages_written") < kDataPages + kDataPages / 100, "%lu pages were written",
            outcome.total("pages_written"));
}

Test(traffic, protected_pages_are_evicted_too) { run_scenario("--fill_read_only"); }

Test(traffic, freed_memory_leaves_the_node) {
  const NodeProcess node;
  PausingJob job{"--fill_then_free", node.url()};
  cr_assert(eventually([&] { return used_bytes(node) >= kDataBytes - kLimitBytes; }));
  job.advance();
  cr_assert(eventually([&] { return used_bytes(node) <= kDataBytes / 2; }), "%lu bytes stay",
            used_bytes(node));
  job.finish();
  cr_assert(eventually([&] { return used_bytes(node) == 0; }), "%lu bytes outlive the job", used_bytes(node));
}

Test(traffic, hundred_forks_leave_under_twice_the_live_data) {
  for (const char* over : {"shm", "tcp"}) {
    const NodeProcess node{{.listen = over}};
    PausingJob job{"--fork_hundred_times", node.url()};
    cr_assert(used_bytes(node) >= kDataBytes - kLimitBytes);
    cr_assert(eventually([&] { return used_bytes(node) < 2 * kDataBytes; }), "%lu MiB on %s",
              used_bytes(node) / kMiB, over);
    assert_within_promise(job.finish());
  }
}

Test(traffic, pages_spread_over_several_nodes) {
  const NodeProcess first{{.listen = "shm"}};
  const NodeProcess second{{.listen = "tcp"}};
  PausingJob job{"--fill_then_free", first.url() + ", " + second.url() + ","};
  cr_assert(used_bytes(first) > 0 && used_bytes(second) > 0);
  job.finish();
}

}  // namespace farheap::testing
