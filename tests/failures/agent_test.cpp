// The agent and the helper can be killed, and a job can be cut off from its node at a bad moment.
#include <criterion/criterion.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <sstream>
#include <thread>

#include "core/base/random.h"
#include "tests/failures/paged_holder.h"
#include "tests/failures/silence.h"
#include "transport/host/eviction_route.h"
#include "transport/host/proc_files.h"

namespace farheap::testing {
namespace {

// Among the processes with that name, the one that has the holder's statistics open.
pid_t task_serving(PagedHolder& holder, const std::string& name) {
  const char* const script = R"sh(
    helper=$(pgrep -P "$0" -x farheap-helper)
    for pid in $(pgrep -x "$1"); do
      [ "$pid" = "$helper" ] || ls -l "/proc/$pid/fd" | grep -qE " /proc/($0|$helper)\$" && echo "$pid"
    done)sh";
  return std::stoi(run({"sh", "-c", script, std::to_string(holder.process().pid()), name}).out);
}

// A copy of the library, beside an agent that shares every loop and order among four threads.
std::string library_with_workers(const TemporaryDirectory& directory) {
  std::filesystem::copy_file(build_path("tests/agent/forced-agent"), directory / "farheap-agent");
  std::filesystem::copy_file(library_path(), directory / "libfarheap.so");
  return directory / "libfarheap.so";
}

void skip_under_a_filter() {
  if (prctl(PR_GET_SECCOMP) != 0) cr_skip_test("a helper starts no workers under a seccomp filter");
}

// Their directories in /proc.
std::vector<std::string> workers_of(pid_t helper) {
  std::vector<std::string> workers;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/" + std::to_string(helper) + "/task"}) {
    if (task.path().filename() != std::to_string(helper)) workers.push_back(task.path());
  }
  return workers;
}

// Adds up the number that follows `label`, and `skipped` more words, in a file of each task.
std::uint64_t sum_over(const std::vector<std::string>& tasks, const char* file, std::string_view label,
                       int skipped = 0) {
  std::uint64_t sum = 0;
  for (const std::string& task : tasks) {
    const std::string text = read_file(task + file);
    std::istringstream rest{text.substr(text.find(label) + label.size())};
    std::string word;
    for (int index = 0; index <= skipped; ++index) rest >> word;
    sum += std::stoull(word);
  }
  return sum;
}

void kill_at_random_moments(const std::string& name, const char* route, const HolderOptions& options = {}) {
  const NodeProcess node{{.listen = "shm"}};
  Random random{1};
  for (const char* work : {"fill", "check", "churn", "rounds", "fill", "scatter", "fork", "churn"}) {
    PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_EVICTION", route}}, options);
    holder.order("fill");
    cr_assert_gt(holder.stat().count("far_bytes"), 0);
    const pid_t victim = task_serving(holder, name);
    holder.begin(work);
    std::this_thread::sleep_for(std::chrono::microseconds{random.below(30'000)});
    cr_assert_eq(kill(victim, SIGKILL), 0);
    holder.begin("check\ncheck");
    const Outcome outcome = holder.process().wait();
    cr_assert(!outcome.timed_out && outcome.signal != 0 && !contains(outcome.out, "wrong"), "%s: %s", work,
              outcome.describe().c_str());
  }
}

// Has the holder share its memory with a child, and lets `end` end the holder. Returns the child's wait
// status.
template <typename End>
int outlive(PagedHolder& holder, End end) {
  cr_assert_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  holder.order("fill");
  const pid_t child = std::stoi(holder.order("share"));
  cr_assert_gt(holder.stat().count("far_bytes"), 0);
  end();
  cr_assert_neq(holder.process().wait().signal, 0);
  int status = 0;
  cr_assert(eventually([&] { return waitpid(child, &status, WNOHANG) == child; }), "the child hangs");
  return status;
}

}  // namespace

TestSuite(agent, .timeout = 240);

Test(agent, killing_it_ends_the_program) { kill_at_random_moments("farheap-agent", "auto"); }
Test(agent, killing_it_ends_the_program_on_the_copying_route) {
  kill_at_random_moments("farheap-agent", "protect");
}
Test(agent, killing_the_helper_ends_the_program) { kill_at_random_moments("farheap-helper", "auto"); }
Test(agent, killing_the_helper_ends_the_program_on_the_copying_route) {
  kill_at_random_moments("farheap-helper", "protect");
}

Test(agent, killing_either_ends_the_program_while_workers_take_pages) {
  skip_under_a_filter();
  const TemporaryDirectory directory;
  const HolderOptions options{.library = library_with_workers(directory)};
  for (const char* name : {"farheap-agent", "farheap-helper"}) kill_at_random_moments(name, "auto", options);
}

Test(agent, serves_a_child_that_lives_on_in_the_memory_of_a_killed_program) {
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}});
  cr_assert_eq(outlive(holder, [&] { holder.process().signal(SIGKILL); }), 0);
}

Test(agent, killing_it_ends_a_child_that_shares_the_memory) {
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}});
  cr_assert_eq(outlive(holder, [&] { kill(task_serving(holder, "farheap-agent"), SIGKILL); }), SIGSEGV);
}

Test(agent, ends_a_child_that_shares_the_memory_when_a_page_is_lost) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "1s"}});
  const auto lose_pages = [&] {
    node.process().signal(SIGKILL);
    holder.begin("check");
  };
  cr_assert_eq(outlive(holder, lose_pages), SIGSEGV);
}

// It must dump no core of its own, which would replace the program's.
Test(agent, ends_a_child_that_shares_the_memory_once_far_pages_have_gone_into_a_core) {
  if (read_file("/proc/sys/kernel/core_pattern").find_first_of("|@/") != std::string::npos)
    cr_skip_test("this host does not dump cores in the working directory");
  const NodeProcess node;
  const TemporaryDirectory directory;
  PagedHolder holder(
      {{"FARHEAP_REMOTE", node.url()}},
      {.prefix = {"bash", "-c", R"(cd "$0" && ulimit -c unlimited && exec "$@")", directory.path()}});
  cr_assert_eq(outlive(holder, [&] { holder.process().signal(SIGABRT); }), SIGSEGV);
}

Test(agent, lets_no_helper_start_threads_under_a_filter) {
  const sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog filter{1, const_cast<sock_filter*>(&allow_all)};
  cr_assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_THREADS", "4"}});
  holder.order("fill");
  cr_assert(workers_of(task_serving(holder, "farheap-helper")).empty());
  holder.finish();
}

Test(agent, lets_a_helper_start_the_threads_that_the_job_can_spare) {
  skip_under_a_filter();
  const NodeProcess node;
  for (const auto& [threads, workers] : {std::pair{"1", 0U}, {"3", 2U}, {"16", 3U}}) {
    PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_THREADS", threads}});
    holder.order("fill");
    cr_assert_eq(workers_of(task_serving(holder, "farheap-helper")).size(), workers);
    holder.finish();
  }
}

Test(agent, has_a_helper_whose_workers_take_pages_are_confined_and_rest) {
  skip_under_a_filter();
  const TemporaryDirectory directory;
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}}, {.library = library_with_workers(directory)});
  holder.order("fill");
  if (holder.stat().text("eviction") != "move") cr_skip_test("this kernel cannot move pages");
  const std::vector<std::string> workers = workers_of(task_serving(holder, "farheap-helper"));
  cr_assert_eq(workers.size(), 3);
  cr_assert_eq(sum_over(workers, "/status", "Seccomp_filters:"), 3);

  // An idle process gives up its frames, and whoever puts a page in one then takes a minor fault.
  const auto faults = [&] { return sum_over(workers, "/stat", ")", 7); };
  const std::uint64_t at_first = faults();
  cr_assert(eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    holder.order("fill");
    return faults() >= at_first + 32;
  }));
  holder.order("check");

  cr_assert(eventually([&] {
    const std::uint64_t time_run = sum_over(workers, "/schedstat", "");
    std::this_thread::sleep_for(std::chrono::milliseconds{300});
    return sum_over(workers, "/schedstat", "") == time_run;
  }));
  holder.finish();
  cr_assert(eventually([&] { return std::ranges::none_of(workers, exists); }));
}

Test(agent, stops_moving_pages_once_it_finds_a_huge_one_where_that_is_unsafe) {
  RouteFacts facts = read_route_facts(true, "");
  facts.has_huge_pages = true;
  if (!contains(reason_against_move(facts), "huge")) cr_skip_test("this kernel moves huge pages safely");
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}});
  holder.order("fill");
  if (holder.stat().text("eviction") != "move") cr_skip_test("pages are not moved on this host");
  holder.order("huge");
  const std::string totals = read_file("/proc/" + std::to_string(holder.process().pid()) + "/smaps_rollup");
  if (proc_field(totals, "AnonHugePages:") == 0) cr_skip_test("the kernel gave no huge page");
  cr_assert(eventually([&] {
    holder.order("check");
    return holder.stat().text("eviction") == "protect";
  }));
  holder.finish();
}

Test(deadlines, a_change_of_mappings_that_cannot_end_ends_the_program, .timeout = 400) {
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}});
  holder.order("fill");
  holder.begin("stick");
  cr_assert(eventually([&] { return !holder.process().err().empty(); }, std::chrono::seconds{300}));
  const Outcome outcome = holder.process().wait();
  cr_assert(
      !outcome.timed_out && outcome.signal != 0 && contains(outcome.err, "has not ended in two minutes"),
      "%s", outcome.describe().c_str());
}

Test(agent, ends_with_its_job) {
  const NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}});
  holder.order("fill");
  const std::string program = "/proc/" + std::to_string(task_serving(holder, "farheap-agent")) + "/exe";
  cr_assert(exists(program));
  assert_silent(holder.finish().err);
  cr_assert(eventually([&] { return !exists(program); }));
}

// The helper is then this test's child, and the agent must not take the test for its program.
Test(agent, does_not_serve_the_helper_of_a_program_that_was_killed_as_it_joined) {
  cr_assert_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  const NodeProcess node;
  const Environment settings{{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_JOB", "shared"}};
  PagedHolder first(settings);
  first.order("fill");
  const pid_t agent = task_serving(first, "farheap-agent");
  cr_assert_eq(kill(agent, SIGSTOP), 0);
  PagedHolder second(settings);
  second.begin("fill");
  std::string helper;
  const std::string receiving = std::to_string(SYS_recvmsg) + " ";
  const bool has_called = eventually([&] {
    helper = run({"pgrep", "-P", std::to_string(second.process().pid()), "-x", "farheap-helper"}).out;
    if (helper.empty()) return false;
    helper = "/proc/" + std::to_string(std::stoi(helper));
    return read_file(helper + "/syscall").starts_with(receiving);
  });
  second.process().signal(SIGKILL);
  second.process().wait();
  cr_assert_eq(kill(agent, SIGCONT), 0);
  cr_assert(has_called);
  first.order("check");
  first.finish();
  cr_assert(eventually(
      [&] { return !exists(helper + "/exe") && !exists("/proc/" + std::to_string(agent) + "/exe"); }));
  cr_assert(!exists(second.report_path()), "%s", read_file(second.report_path()).c_str());
}

Test(agent, forks_while_its_only_node_is_silent) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "10m"}});
  holder.order("fill");
  // The few pages that the call itself touches, such as the loader's, may be far like any others.
  cr_assert(eventually([&] {
    const Json before = holder.stat();
    holder.order("bare-fork");
    const Json after = holder.stat();
    return after.count("pages_evicted") == before.count("pages_evicted") &&
           after.count("faults") == before.count("faults");
  }));
  cr_assert_gt(holder.stat().count("remote_bytes"), 16 * kMiB);
  cr_assert_gt(holder.stat().count("far_bytes"), 16 * kMiB);
  node.process().signal(SIGSTOP);
  holder.order("bare-fork");
  node.process().signal(SIGCONT);
  holder.order("check");
  holder.finish();
}

// The write holds the pipe's lock while it waits for a page.
Test(agent, says_why_through_the_pipe_that_the_program_is_writing_to) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "1s"}},
                     {.prefix = {"bash", "-c", R"(set -o pipefail; "$@" 2>&1 | cat)", "bash"}});
  holder.order("fill");
  node.process().signal(SIGKILL);
  node.process().wait();
  holder.begin("print");
  const Outcome outcome = holder.process().wait();
  cr_assert(outcome.status == 128 + SIGBUS && contains(outcome.out, node.url()), "status %d", outcome.status);
}

Test(agent, waits_for_the_room_of_a_job_that_was_killed) {
  const NodeProcess node{{.capacity = "96M"}};
  PagedHolder first({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "2s"}}, {.heap_mib = 64});
  first.order("fill");
  cr_assert_eq(kill(task_serving(first, "farheap-agent"), SIGKILL), 0);
  PagedHolder second({{"FARHEAP_REMOTE", node.url()}}, {.heap_mib = 64});
  second.order("fill");
  second.order("check");
  cr_assert(kept_to_its_limit(second.finish()));
}

}  // namespace farheap::testing
