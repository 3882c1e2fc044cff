#include <unistd.h>

#include <csignal>

#include "tests/cli/holder.h"

namespace farheap::testing {

TestSuite(doctor, .timeout = 120);

Test(doctor, pages_over_the_disk_or_each_node_named) {
  expect_text(output_of({"doctor"}), "ok    paging       over a disk of this host: evicted");
  const NodeProcess tcp;
  const NodeProcess shm{{.listen = "shm"}};
  const std::string chart = output_of({"doctor", "--remote", tcp.url() + "," + shm.url()});
  cr_expect(occurrences(chart, "ok    node") == 2 && occurrences(chart, "ok    paging") == 2, "%s",
            chart.c_str());
  cr_expect_geq(tcp.stat().count("read_bytes"), 8 * kMiB);
}

Test(doctor, names_the_route_that_a_job_takes) {
  const bool moves = contains(output_of({"doctor"}), "ok    eviction     move");
  const PagedOutcome outcome = run_paged({"sh", "-c", "head -c 32M /dev/urandom | tail -c 32M >/dev/null"},
                                         {.environment = {{"FARHEAP_LOCAL", "8M"}}});
  cr_assert(outcome.total("pages_evicted") > 0, "%s", outcome.describe().c_str());
  cr_expect(outcome.reports.back().text("eviction") == (moves ? "move" : "protect"));
  expect_text(run_farheap({"doctor"}, {.environment = {{"FARHEAP_EVICTION", "protect"}}}).out,
              "protect, as FARHEAP_EVICTION says");
}

Test(doctor, measures_a_path_by_real_pages) {
  const NodeProcess node;
  expect_text(output_of({"doctor", "--remote", node.url(), "--measure"}),
              "ok    path         " + node.url() + " reads a page in ");
}

Test(doctor, a_key_from_a_pipe_reaches_the_agent) {
  const TemporaryDirectory directory;
  output_of({"keygen", directory / "key"});
  Process node{{command_path(), "serve", "--listen", "tcp://127.0.0.1:0", "--capacity", "256M", "--key-file",
                directory / "key"}};
  const std::string url = node.await_line("listening ");
  const Outcome outcome = run({"bash", "-c", R"("$0" doctor --remote "$1" --key-file <(cat "$2"))",
                               command_path(), url, directory / "key"});
  expect_text(outcome.out, "ok    paging");
}

Test(doctor, a_dead_node_fails_with_the_line_that_starts_it) {
  NodeProcess node;
  node.process().signal(SIGKILL);
  node.process().wait();
  const Outcome outcome = run_farheap({"doctor", "--remote", node.url()});
  cr_expect_eq(outcome.status, 1);
  expect_text(outcome.out, "fix: farheap serve --listen " + node.url());
}

Test(doctor, a_bad_setting_fails_with_its_fix) {
  const Outcome outcome = run_farheap({"doctor"}, {.environment = {{"FARHEAP_LOCL", "1G"}}});
  cr_expect_eq(outcome.status, 1);
  expect_text(outcome.out, "fix: did you mean FARHEAP_LOCAL?");
}

Test(doctor, a_user_without_userfaultfd_is_told_what_to_ask_for) {
  if (geteuid() != 0) cr_skip_test("only root can act as another user");
  const Arguments as_nobody = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  if (read_file("/proc/sys/vm/unprivileged_userfaultfd") != "0\n" ||
      run(concat(as_nobody, {"test", "-w", "/dev/userfaultfd"})).status == 0) {
    cr_skip_test("this host lets every user have userfaultfd");
  }
  const ProcessOptions options{.directory = build_path("tools")};
  const Outcome outcome = run(concat(as_nobody, {"./farheap", "doctor"}), options);
  cr_expect_eq(outcome.status, 1);
  expect_text(outcome.out, "FAIL  userfaultfd");
  expect_text(outcome.out, "sysctl vm.unprivileged_userfaultfd=1");
  expect_failure(run(concat(as_nobody, {"./farheap", "run", "echo", "ran"}), options), 125,
                 "an administrator can");
}

TestSuite(doctor_in_guest, .timeout = 300);

Test(doctor_in_guest, pages_over_rdma) {
  const NodeProcess node{{.listen = "rdma", .capacity = "128M"}};
  const std::string chart =
      output_of({"doctor", "--remote", node.url(), "--measure", "--rdma-device", "rxe0:1"});
  expect_text(chart, "port 1 active");
  expect_text(chart, " reads a page in ");
  expect_text(chart, "ok    paging       over rdma://");
}

Test(doctor_in_guest, a_share_follows_a_real_cgroup_v2) {
  const char* const script =
      "mount -t cgroup2 none \"$0\" && cd \"$0\" && echo +memory >cgroup.subtree_control && mkdir -p "
      "job/step && "
      "echo 200M >job/memory.max && echo $$ >job/step/cgroup.procs && exec \"$1\" doctor --remote "
      "shm:///absent";
  const TemporaryDirectory directory;
  const Outcome outcome = run({"unshare", "--mount", "sh", "-c", script, directory.path(), command_path()},
                              {.environment = {{"FARHEAP_LOCAL", "25%"}}});
  expect_text(outcome.describe(), "a cgroup limit of 200M");
  expect_text(outcome.describe(), " 50M\n");
}

}  // namespace farheap::testing
