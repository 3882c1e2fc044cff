// Runs the cases of hinted.c, with the preload and without.
#include <criterion/criterion.h>

#include "tests/support/product.h"

namespace farheap::testing {
namespace {

void check_paged(const std::string& name, const NodeProcess& node) {
  const PagedOutcome outcome = run_paged(
      {build_path("tests/api/hinted"), "paged", name, node.url()},
      {.environment = {{"FARHEAP_LOCAL", "32M"}, {"FARHEAP_REMOTE", node.url()}}}, Launch::kBarePreload);
  cr_assert(outcome.status == 0 && outcome.total("pages_evicted") > 0, "%s: %s", node.url().c_str(),
            outcome.describe().c_str());
}

void check_case(const std::string& name) {
  const NodeProcess over_tcp;
  check_paged(name, over_tcp);
  check_paged(name, NodeProcess{{.listen = "shm"}});
  const Outcome plain = run({build_path("tests/api/hinted"), "plain", name, over_tcp.url()});
  cr_assert(plain.status == 0 && plain.err.empty(), "%s", plain.describe().c_str());
}

}  // namespace

TestSuite(hints, .timeout = 240);

Test(hints, evicted_pages_leave_and_prefetched_ones_return_without_a_fault) {
  check_case("evict_then_prefetch");
}
Test(hints, list_brings_in_its_own_pages_and_no_others) { check_case("prefetch_list"); }
Test(hints, pinned_pages_stay_until_they_are_unpinned) { check_case("pin_and_unpin"); }
Test(hints, any_address_is_harmless) { check_case("any_address"); }
Test(hints, no_write_is_lost_among_threads_and_a_fork) { check_case("threads_and_fork"); }
Test(hints, instructions_work_on_far_buffers) { check_case("far_buffers"); }

Test(rdma, registered_buffers_are_never_paged, .timeout = 240) {
  check_paged("far_buffers", NodeProcess{{.listen = "rdma"}});
}

}  // namespace farheap::testing
