// Which processes get paged, and what the others pay.
#include <thread>

#include "tests/programs/scenario.h"

namespace farheap::testing {
namespace {

// The names of the programs that paged, in a job that runs the same scenario as "first" and as "second".
std::string programs_paged_with(const Environment& choice) {
  const NodeProcess node;
  const TemporaryDirectory directory;
  for (const char* name : {"first", "second"})
    write_file(directory / name, read_file(semantics_path()), 0700);
  ProcessOptions options = paged_to(node.url(), choice);
  options.directory = directory.path();
  const PagedOutcome outcome =
      run_paged({"sh", "-ec", "./first --only_mremap; ./second --only_mremap"}, options);
  cr_assert(outcome.status == 0, "%s", outcome.describe().c_str());
  std::string names;
  for (const Json& report : outcome.reports)
    names += contains(report.text("command"), "first") ? "first " : "second ";
  return names;
}

void assert_own_allocator_is_paged(const std::string& program, const std::string& allocator) {
  const NodeProcess node;
  const Arguments command{"env", "LD_PRELOAD=" + allocator + " " + library_path(), program,
                          "fork_both_overwrite"};
  const PagedOutcome outcome = run_paged(command, paged_to(node.url()));
  cr_assert(!contains(outcome.err, "cannot be preloaded"), "%s", outcome.err.c_str());
  assert_paged(outcome);
  assert_within_promise(outcome);
}

// How often each thread of a process has been given a processor.
std::string scheduling_of(pid_t pid) {
  return run({"sh", "-c", "cat /proc/$0/task/*/schedstat", std::to_string(pid)}).out;
}

}  // namespace

TestSuite(choice, .timeout = 180);

Test(choice, small_program_gets_no_thread_descriptor_or_connection) {
  const NodeProcess node;
  const PagedOutcome outcome =
      run_paged(scenario("--stay_small"), paged_to(node.url()), Launch::kBarePreload);
  cr_assert(outcome.out == "threads 1, descriptors 3\n" && outcome.err.empty(), "%s",
            outcome.describe().c_str());
  cr_assert(outcome.reports.empty());
}

Test(choice, shell_script_and_compiler_driver_start_nothing) {
  const NodeProcess node;
  const TemporaryDirectory directory;
  const Arguments traced{
      "strace", "-f", "-qq", "-o", directory / "trace", "-e", "trace=clone,clone3,connect,ioctl"};
  const Arguments job{"sh", "-ec", "/bin/true; echo a | cat; cc --version"};
  const Outcome outcome =
      run(concat(concat(traced, launch_prefix(Launch::kBarePreload)), job), paged_to(node.url()));
  cr_assert(outcome.status == 0, "%s", outcome.describe().c_str());
  const std::string trace = read_file(directory / "trace");
  cr_assert(contains(trace, "clone"), "the trace misses the shell's own children");
  for (const char* sign : {"CLONE_THREAD", "connect(", ", UFFDIO_REGISTER"}) {
    cr_expect(!contains(trace, sign), "%s in:\n%s", sign, trace.c_str());
  }
}

Test(choice, idle_process_uses_no_processor) {
  const NodeProcess node;
  PausingJob job{"--fill_then_free", node.url()};
  cr_assert(eventually([&] {
    const std::string before = scheduling_of(job.pid());
    std::this_thread::sleep_for(std::chrono::seconds{1});
    return !before.empty() && scheduling_of(job.pid()) == before;
  }));
  job.finish();
}

Test(choice, child_with_its_own_environment_is_paged_and_sees_only_that) {
  const NodeProcess node;
  assert_paged(run_paged({"env", "-i", semantics_path(), "--only_mremap"}, paged_to(node.url())));
  const PagedOutcome outcome = run_paged({"env", "-i", "A=b", "env"}, paged_to(node.url()));
  cr_assert(outcome.out == "A=b\n", "%s", outcome.describe().c_str());
}

Test(choice, filter_that_forbids_paging_leaves_the_program_running_with_one_line) {
  const NodeProcess node;
  const PagedOutcome outcome = run_paged(scenario("--confined_from_the_start"), paged_to(node.url()));
  cr_assert(outcome.status == 0 && is_one_line(outcome.err), "%s", outcome.describe().c_str());
}

Test(choice, program_whose_userfaultfd_cannot_be_anchored_runs_unpaged_with_one_line) {
  const NodeProcess node;
  const PagedOutcome outcome = run_paged(scenario("--without_io_uring_or_aio"), paged_to(node.url()));
  cr_assert(outcome.status == 0 && is_one_line(outcome.err) && contains(outcome.err, "io_uring or AIO"), "%s",
            outcome.describe().c_str());
  cr_assert_eq(outcome.total("pages_evicted"), 0);
}

Test(choice, copying_leaves_frames_that_the_kernel_refers_to) {
  const NodeProcess node;
  assert_paged(run_paged(scenario("--share_frames_with_a_pipe"),
                         paged_to(node.url(), {{"FARHEAP_EVICTION", "protect"}})));
}

Test(choice, every_program_by_default) { cr_assert(programs_paged_with({}) == "first second "); }
Test(choice, only) { cr_assert(programs_paged_with({{"FARHEAP_ONLY", "other, second"}}) == "second "); }
Test(choice, except) { cr_assert(programs_paged_with({{"FARHEAP_EXCEPT", "second"}}) == "first "); }

Test(choice, static_jemalloc_is_paged) { assert_own_allocator_is_paged(semantics_path() + "-jemalloc", ""); }
Test(choice, tcmalloc_is_paged) {
  assert_own_allocator_is_paged(semantics_path(), "libtcmalloc_minimal.so.4");
}
Test(choice, mimalloc_is_paged) { assert_own_allocator_is_paged(semantics_path(), "libmimalloc.so.2"); }

Test(choice, mostly_unmanaged_process_is_told_once) {
  const NodeProcess node;
  PausingJob job{"--fill_shared_memory", node.url()};
  const Json statistics{run_farheap({"stat", std::to_string(job.pid()), "--json"}).out};
  cr_assert(statistics.count("unmanaged_bytes") >= kDataBytes - kMiB, "%s", statistics.source().c_str());
  const Outcome outcome = job.finish();
  cr_assert(is_one_line(outcome.err), "%s", outcome.describe().c_str());
}

}  // namespace farheap::testing
