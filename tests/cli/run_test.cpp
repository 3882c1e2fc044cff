#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "tests/cli/holder.h"

namespace farheap::testing {

TestSuite(run, .timeout = 120);

Test(run, the_program_keeps_its_arguments_streams_and_status) {
  for (const Arguments& flags : {Arguments{"run"}, {"run", "--"}, {"run", "--local=1G", "--summary", "--"}}) {
    const Outcome outcome = run_farheap(concat(flags, {"sh", "-c", "cat; printf '<%s>' \"$@\"; exit 7", "sh",
                                                       "[a,b]", "--", "", "--help", "++"}),
                                        {.input = "in"});
    cr_expect(outcome.status == 7 && outcome.out == "in<[a,b]><--><><--help><++>", "%s",
              outcome.describe().c_str());
  }
}

Test(run, a_flag_beats_its_variable_and_other_preloads_stay) {
  const Outcome outcome =
      run_farheap({"run", "--local", "2 GiB", "--strict", "--", "printenv", "FARHEAP_LOCAL", "FARHEAP_STRICT",
                   "LD_PRELOAD"},
                  {.environment = {{"FARHEAP_LOCAL", "junk"}, {"LD_PRELOAD", "libm.so.6"}}});
  cr_expect(outcome.out.starts_with("2 GiB\n1\n/") && outcome.out.ends_with("/libfarheap.so:libm.so.6\n"),
            "%s", outcome.describe().c_str());
}

Test(run, a_mistake_stops_it_with_125_and_one_line) {
  const std::initializer_list<std::pair<Arguments, const char*>> cases = {
      {{"--local", "lots"}, "--local: \"lots\" is not a size"},
      {{"--locl", "1G"}, "did you mean --local?"},
      {{"--local", "1G", "--local", "2G"}, "more than once"},
      {{"--strict=0"}, "takes no value"},
      {{"--remote", "mem1"}, "tcp://HOST"},
      {{"--report", "/nonexistent/report"}, "FARHEAP_REPORT: cannot write"},
      {{"--spill", "/dev/null"}, "FARHEAP_SPILL: cannot write"},
      {{"--key-file", "/nonexistent/key"}, "/nonexistent/key"},
  };
  for (const auto& [flags, part] : cases) {
    expect_failure(run_farheap(concat(concat({"run"}, flags), {"--", "echo", "ran"})), 125, part);
  }
  expect_failure(run_farheap({"run", "--local", "1G"}), 125, "COMMAND is missing");
  expect_failure(run_farheap({"run", "echo", "ran"}, {.environment = {{"FARHEAP_LOCL", "1G"}}}), 125,
                 "FARHEAP_LOCAL?");
}

Test(run, a_node_that_is_dead_or_silent_stops_it_with_125) {
  NodeProcess node;
  const Arguments command = {"run", "--remote", node.url(), "--timeout", "1s", "--", "echo", "ran"};
  node.process().signal(SIGSTOP);
  expect_failure(run_farheap(command), 125, node.url());
  node.process().signal(SIGKILL);
  node.process().wait();
  expect_failure(run_farheap(command), 125, node.url());
}

Test(run, a_program_that_cannot_start_gives_the_statuses_of_env) {
  expect_failure(run_farheap({"run", "--", "no-such-program"}), 127, "no-such-program");
  expect_failure(run_farheap({"run", "--", "/dev/null"}), 126, "Permission denied");
}

Test(run, a_static_program_runs_after_a_warning) {
  const TemporaryDirectory directory;
  const std::string program = build_path("tests/cli/static-program");
  write_file(directory / "script", "#!/usr/bin/env " + program + "\n", 0700);
  for (const std::string& name : {program, directory / "script"})
    expect_failure(run_farheap({"run", "--", name}), 3, "is statically linked");
  cr_expect(run_farheap({"run", "--except", "static-program", "--", program}).err.empty());
}

Test(run, a_job_that_is_killed_still_gets_its_summary) {
  const NodeProcess node{{.listen = "shm"}};
  Holder holder{node, {"--local", "8M", "--summary"}};
  holder.tell("fill 32");
  holder.process().signal(SIGTERM);
  const Outcome outcome = holder.process().wait();
  cr_expect_eq(outcome.status, 128 + SIGTERM);
  expect_text(outcome.err, "evicted");
}

Test(run, a_setuid_program_runs_after_a_warning) {
  if (geteuid() != 0) cr_skip_test("only root can give a file to another user");
  const TemporaryDirectory directory;
  const std::string program = directory / "true";
  write_file(program, read_file("/bin/true"), 0755);
  cr_assert(chown(program.c_str(), 65534, 0) == 0 && chmod(program.c_str(), 04755) == 0);
  if (run({"findmnt", "-nT", program, "-O", "nosuid"}).status == 0) cr_skip_test("TMPDIR is mounted nosuid");
  expect_failure(run_farheap({"run", "--", program}), 0, "is setuid");
}

Test(run, with_a_summary_signals_still_reach_the_program_and_end_the_command) {
  Process wrapper{{command_path(), "run", "--summary", "--", "sh", "-c",
                   "trap 'trap - TERM; kill -TERM $$' USR1; echo ready; while :; do sleep 0.05; done"}};
  wrapper.await_line("ready");
  wrapper.signal(SIGUSR1);
  const Outcome outcome = wrapper.wait();
  cr_expect_eq(outcome.signal, SIGTERM, "%s", outcome.describe().c_str());
  expect_text(outcome.err, "nothing to sum up");
}

Test(run, a_summary_covers_this_run_and_leaves_the_report_whole) {
  const NodeProcess node{{.listen = "shm"}};
  const TemporaryDirectory directory;
  const Arguments flags = {"run", "--remote", node.url(), "--local", "8M", "--summary"};
  const Arguments with_report = concat(flags, {"--report", directory / "report"});
  for (const Arguments& command : {flags, with_report, with_report}) {
    const Outcome outcome =
        run_farheap(concat(command, {holder_path()}), {.input = "fill 32\nverify\nfork\n"});
    cr_assert_eq(outcome.status, 0, "%s", outcome.describe().c_str());
    for (const char* part :
         {"2 processes had a pager", "summary of holder", "of a limit of 8M", "\n      16M "}) {
      expect_text(outcome.err, part);
    }
  }
  cr_expect_eq(read_reports(directory / "report").size(), 4);
}

Test(run, a_relative_report_survives_chdir_here_and_in_descendants) {
  const NodeProcess node{{.listen = "shm"}};
  const TemporaryDirectory directory;
  const Outcome outcome =
      run({"bash", "-c", "\"$0\"; mkdir below; cd below; echo fill 16 | \"$0\"", holder_path()},
          {.environment = {{"LD_PRELOAD", library_path()},
                           {"FARHEAP_REMOTE", node.url()},
                           {"FARHEAP_LOCAL", "8M"},
                           {"FARHEAP_ONLY", "holder"},
                           {"FARHEAP_REPORT", "report"}},
           .input = "chdir\nfill 16\n",
           .directory = directory.path()});
  const std::vector<Json> reports = read_reports(directory / "report");
  cr_assert_eq(reports.size(), 2, "%s", outcome.describe().c_str());
  cr_expect(!reports[0].text("job").empty() && reports[0].text("job") == reports[1].text("job"));
}

Test(run, the_report_is_written_after_chroot_and_setuid_and_by_a_child) {
  if (geteuid() != 0) cr_skip_test("only root can chroot");
  const NodeProcess node;
  const TemporaryDirectory directory;
  const PagedOutcome outcome =
      run_paged({holder_path()}, {.environment = {{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_LOCAL", "8M"}},
                                  .input = "confine\nfill 24\nfork\n",
                                  .directory = directory.path()});
  cr_assert_eq(outcome.reports.size(), 2, "%s", outcome.describe().c_str());
  const Json& child = outcome.reports.front();
  const Json& parent = outcome.reports.back();
  cr_expect_gt(child.count("pages_fetched"), 0);
  cr_expect_gt(parent.count("pages_written"), child.count("pages_written"));
  cr_expect_gt(parent.number("pager_cpu_seconds"), 0);
}

Test(run, a_node_whose_name_is_on_loopback_says_so) {
  if (geteuid() != 0) cr_skip_test("only root can give a process its own /etc/hosts");
  const TemporaryDirectory directory;
  write_file(directory / "hosts", "127.0.1.1 mem1\n");
  Process node{{"unshare", "--mount", "sh", "-c",
                R"(mount --bind "$1" /etc/hosts && exec "$0" serve --listen tcp://mem1:0 --capacity 64M)",
                command_path(), directory / "hosts"}};
  node.await_line("listening ");
  node.signal(SIGTERM);
  expect_text(node.wait().err, "other hosts cannot reach this node");
}

}  // namespace farheap::testing
