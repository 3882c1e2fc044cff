// stat, metrics and top, on live processes and nodes.
#include <unistd.h>

#include <csignal>

#include "tests/cli/holder.h"

namespace farheap::testing {
namespace {

// The holder, under a name that would break a label, a JSON string or a terminal.
std::string hostile_holder(const TemporaryDirectory& directory) {
  std::string path = directory / "a\"\\\n\x1b[2J\xff}";
  write_file(path, read_file(holder_path()), 0700);
  return path;
}

}  // namespace

TestSuite(watch, .timeout = 120);

Test(watch, stat_shows_where_the_pages_went_even_while_the_process_is_stopped) {
  const NodeProcess node;
  Holder holder{node, {"--local", "16M"}};
  holder.tell("fill 48");
  holder.tell("verify");
  holder.process().signal(SIGSTOP);

  const Json stat = holder.stat();
  cr_expect(std::to_string(stat.count("pid")) == holder.pid() && stat.text("command") == "holder");
  cr_expect_eq(stat.count("local_limit_bytes"), 16 * kMiB);
  cr_expect_leq(stat.count("local_bytes"), stat.count("local_peak_bytes"));
  cr_expect_geq(stat.count("remote_bytes"), 32 * kMiB);
  cr_expect_geq(stat.count("pages_fetched"), 32 * kMiB / kPageBytes);
  cr_expect_lt(stat.count("unmanaged_bytes"), 8 * kMiB);
  cr_expect(stat.number("stall_seconds") > 0 && stat.number("fault_latency_us/p50") > 0);
  cr_expect(stat.text("nodes/0/url") == node.url() && stat.text("nodes/0/state") == "up");
  expect_text(output_of({"stat", holder.pid()}), " of 16M, peak ");
  expect_text(output_of({"stat"}), " " + holder.pid() + " ");
  expect_text(output_of({"stat", "--json"}), "\"pid\":" + holder.pid() + ",");

  const Json node_stat = node.stat();
  cr_expect(node_stat.count("clients") == 1 && node_stat.count("capacity_bytes") == 2 * kGiB);
  cr_expect_geq(node_stat.count("used_bytes"), 32 * kMiB);
  expect_text(output_of({"stat", node.url()}), " of 2G");
}

Test(watch, stat_every_prints_lines_until_the_process_is_killed_and_nothing_is_left) {
  const NodeProcess node{{.listen = "shm"}};
  Holder holder{node, {"--local", "8M"}};
  holder.tell("fill 16");
  Process watcher{{command_path(), "stat", holder.pid(), "--every", "20ms"}};
  watcher.await_line("  limit  local");
  for (int line = 0; line < 3; ++line) watcher.await_line("     8M ");
  holder.process().signal(SIGKILL);
  cr_expect_eq(watcher.wait().status, 0);
  cr_expect_not(contains(output_of({"stat", "--json"}), "\"pid\":" + holder.pid() + ","));
}

Test(watch, stat_tells_apart_no_pager_no_farheap_and_no_process) {
  const NodeProcess node{{.listen = "shm"}};
  Holder holder{node, {"--local", "1G"}};
  holder.tell("fill 8");
  holder.tell("shared 20");
  const Json stat = holder.stat();
  cr_expect(!stat.flag("has_pager") && stat.count("local_limit_bytes") == kGiB);
  cr_expect(stat.count("local_bytes") >= 8 * kMiB && stat.count("local_bytes") < 16 * kMiB, "%s",
            stat.source().c_str());
  cr_expect_geq(stat.count("unmanaged_bytes"), 20 * kMiB);

  expect_failure(run_farheap({"limit", holder.pid(), "100M"}), 1, "start it with a lower FARHEAP_LOCAL");
  expect_failure(run_farheap({"stat", std::to_string(getpid())}), 1, "is not running under farheap");
  expect_failure(run_farheap({"stat", "2000000000"}), 1, "there is no process");
  expect_failure(run_farheap({"stat", "redis"}), 1, "is not a process id");
  expect_failure(run_farheap({"stat", "--every", "0"}), 1, "too short");
}

Test(watch, another_user_can_neither_read_nor_limit_a_process) {
  if (geteuid() != 0) cr_skip_test("only root can act as another user");
  const NodeProcess node{{.listen = "shm"}};
  Holder holder{node, {"--local", "8M"}};
  holder.tell("fill 16");
  const auto as_nobody = [](const Arguments& arguments) {
    return run(
        concat({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./farheap"}, arguments),
        {.directory = build_path("tools")});
  };
  expect_failure(as_nobody({"stat", holder.pid()}), 1, "only its owner and root");
  expect_failure(as_nobody({"limit", holder.pid(), "1G"}), 1, "only its owner and root");
  cr_expect_not(contains(as_nobody({"stat", "--json"}).out, "\"pid\":" + holder.pid() + ","));
}

Test(watch, mostly_unmanaged_memory_is_shown_and_warned_of_once) {
  const NodeProcess node{{.listen = "shm"}};
  for (const char* fill : {"fill 0", "fill 24"}) {  // Without a pager, and with one.
    Holder holder{node, {"--local", "32M"}};
    holder.tell("shared 100");
    holder.tell(fill);
    cr_expect_geq(holder.stat().count("unmanaged_bytes"), 96 * kMiB);
    const Outcome outcome = holder.finish();
    cr_expect_eq(occurrences(outcome.err, "cannot page it"), 1, "%s: %s", fill, outcome.describe().c_str());
  }
}

Test(watch, metrics_pass_promtool_whatever_the_programs_name) {
  const NodeProcess node;
  const TemporaryDirectory directory;
  Holder holder{node, {"--local", "8M"}, hostile_holder(directory)};
  holder.tell("fill 16");
  cr_expect(holder.stat().text("command") == "a\"\\\n\x1b[2J\ufffd}");
  cr_expect_not(contains(output_of({"stat", holder.pid()}) + output_of({"stat"}), "\x1b"));

  const std::string absent = "shm://" + directory / "absent";
  const std::string metrics = output_of({"metrics", "--remote", node.url() + "," + absent});
  expect_text(metrics,
              "farheap_local_limit_bytes{pid=\"" + holder.pid() + R"(",command="a\"\\??[2J?}"} 8388608)");
  expect_text(metrics, "farheap_node_up{url=\"" + node.url() + "\"} 1\n");
  expect_text(metrics, "farheap_node_up{url=\"" + absent + "\"} 0\n");
  const Outcome check = run({"promtool", "check", "metrics"}, {.input = metrics});
  cr_expect(check.status == 0 && check.err.empty(), "%s", check.describe().c_str());
}

Test(watch, metrics_are_served_on_loopback_and_a_taken_port_is_refused) {
  const NodeProcess node;
  Process server{{command_path(), "metrics", "--listen", "0", "--remote", node.url()}};
  const std::string rest = server.await_line("listening http://127.0.0.1:");
  const Outcome scrape = run({"curl", "-sSf", "--noproxy", "*", "http://127.0.0.1:" + rest});
  expect_text(scrape.out, "farheap_node_capacity_bytes{url=\"" + node.url() + "\"} 2147483648\n");
  expect_failure(run_farheap({"metrics", "--listen", rest.substr(0, rest.find('/'))}), 1, "in use");
  expect_failure(run_farheap({"metrics", "--listen", "localhost"}), 1, "like 127.0.0.1:9411");
}

Test(watch, top_draws_on_a_terminal_until_q_and_refuses_a_pipe) {
  const NodeProcess node;
  Holder holder{node, {"--local", "8M"}};
  holder.tell("fill 16");
  Process top{
      {"script", "-qec", "stty rows 100 cols 80; exec \"$COMMAND\" top", "/dev/null"},
      {.environment = {{"TERM", "xterm"}, {"COMMAND", command_path()}, {"FARHEAP_REMOTE", node.url()}},
       .keep_input_open = true}};
  const auto shows = [&](const std::string& text) { return contains(top.out(), text); };
  cr_assert(eventually([&] { return shows(holder.pid() + " holder") && shows(node.url()); }), "%s",
            top.out().c_str());
  top.send("q");
  cr_expect_eq(top.wait().status, 0);
  expect_failure(run_farheap({"top"}), 1, "farheap stat --every");
}

}  // namespace farheap::testing
