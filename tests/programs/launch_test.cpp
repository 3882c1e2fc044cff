// Starting a job: with bad settings, with no node or no room, and from an installed tree.
#include "tests/programs/scenario.h"

namespace farheap::testing {
namespace {

constexpr int kOwnFailure = 125;

void assert_stops_before_main(const Environment& settings, const std::string& named) {
  for (const Launch launch : {Launch::kFarheapRun, Launch::kBarePreload}) {
    const PagedOutcome outcome = run_paged({"echo", "ran"}, {.environment = settings}, launch);
    cr_assert(outcome.status == kOwnFailure && outcome.out.empty(), "%s", outcome.describe().c_str());
    cr_assert(is_one_line(outcome.err) && contains(outcome.err, named), "%s", outcome.describe().c_str());
  }
}

void assert_stays_local_with_one_warning(const std::string& url) {
  const PagedOutcome outcome = run_paged(scenario("malloc_large"), paged_to(url), Launch::kBarePreload);
  cr_assert(outcome.status == 0 && is_one_line(outcome.err), "%s", outcome.describe().c_str());
}

}  // namespace

TestSuite(launch, .timeout = 180);

Test(launch, bad_value_stops_the_job) {
  assert_stops_before_main({{"FARHEAP_LOCAL", "plenty"}}, "FARHEAP_LOCAL");
  assert_stops_before_main({{"FARHEAP_REMOTE", "http://localhost"}}, "FARHEAP_REMOTE");
  assert_stops_before_main({{"FARHEAP_TIMEOUT", "-1s"}}, "FARHEAP_TIMEOUT");
}

Test(launch, misspelt_setting_stops_the_job) {
  assert_stops_before_main({{"FARHEAP_LOCL", "1G"}}, "FARHEAP_LOCAL");
}

Test(launch, unrelated_variable_is_ignored) {
  const PagedOutcome outcome = run_paged(
      {"echo", "ran"}, {.environment = {{"FARHEAP_SERVICE_PORT_7411_TCP", "x"}}}, Launch::kBarePreload);
  cr_assert(outcome.out == "ran\n" && outcome.err.empty(), "%s", outcome.describe().c_str());
}

Test(launch, sizes_are_read_as_people_type_them) {
  const NodeProcess node;
  const PagedOutcome outcome =
      run_paged(scenario("--only_mremap"), paged_to(" " + node.url() + ",", {{"FARHEAP_LOCAL", " 32 mib"}}),
                Launch::kBarePreload);
  assert_paged(outcome);
  cr_assert(outcome.largest("local_limit_bytes") == kLimitBytes);
}

Test(launch, run_refuses_an_unreachable_node) {
  const TemporaryDirectory directory;
  const std::string url = "shm://" + directory / "absent";
  const PagedOutcome outcome = run_paged({"echo", "ran"}, paged_to(url));
  cr_assert(outcome.status == kOwnFailure && outcome.out.empty(), "%s", outcome.describe().c_str());
  cr_assert(is_one_line(outcome.err) && contains(outcome.err, url), "%s", outcome.describe().c_str());
}

Test(launch, unreachable_node_leaves_pages_local) {
  const TemporaryDirectory directory;
  assert_stays_local_with_one_warning("shm://" + directory / "absent");
}

Test(launch, full_node_leaves_pages_local) {
  const NodeProcess node{{.capacity = "32M"}};
  assert_stays_local_with_one_warning(node.url());
}

Test(launch, with_no_node_pages_go_to_a_disk_that_is_named) {
  for (const Launch launch : {Launch::kFarheapRun, Launch::kBarePreload}) {
    const PagedOutcome outcome =
        run_paged(scenario("no_stray_children"), {.environment = {{"FARHEAP_LOCAL", "32M"}}}, launch);
    assert_paged(outcome);
    assert_within_promise(outcome);
    cr_assert(is_one_line(outcome.err), "%s", outcome.describe().c_str());
  }
}

Test(launch, installed_tree_runs_the_job_after_being_moved) {
  const TemporaryDirectory directory;
  const Outcome install =
      run({"sh", "-ec", R"sh(meson install -C "$0" --no-rebuild --quiet --destdir "$1/staged"
                                 mv "$(dirname "$(find "$1/staged" -type d -name bin)")" "$1/moved")sh",
           build_path(""), directory.path()});
  cr_assert(install.status == 0, "%s", install.describe().c_str());

  const Arguments farheap_run{
      directory / "moved/bin/farheap", "run", "--local", "32M", "--report", directory / "report", "--"};
  const Outcome maps = run(concat(farheap_run, {"cat", "/proc/self/maps"}));
  cr_assert(contains(maps.out, directory / "moved/lib/libfarheap.so") && !contains(maps.out, build_path("")),
            "%s", maps.describe().c_str());
  assert_paged(
      {run(concat(farheap_run, scenario("fork_both_overwrite"))), read_reports(directory / "report")});
}

}  // namespace farheap::testing
