// Running out of room, and what a node is left holding.
#include <criterion/criterion.h>
#include <dirent.h>

#include <csignal>
#include <thread>

#include "core/base/random.h"
#include "tests/failures/paged_holder.h"
#include "tests/failures/silence.h"

namespace farheap::testing {
namespace {

// For a holder that has filled its heap. Checks that the data is right, and that exactly one line was
// printed.
PagedOutcome finish_with_one_warning(PagedHolder& holder, std::string_view cause) {
  for (const char* order : {"check", "fill", "scatter"}) holder.order(order);
  PagedOutcome outcome = holder.finish();
  cr_assert(std::ranges::count(outcome.err, '\n') == 1 && contains(outcome.err, cause), "%s",
            outcome.err.c_str());
  return outcome;
}

PagedOutcome run_with_one_warning(const Environment& settings, std::string_view cause) {
  PagedHolder holder(settings);
  holder.order("fill");
  return finish_with_one_warning(holder, cause);
}

std::size_t entries_in(const std::string& path) {
  DIR* const directory = ::opendir(path.c_str());
  cr_assert_not_null(directory);
  std::size_t count = 0;
  while (const dirent* entry = ::readdir(directory)) count += entry->d_name[0] != '.' ? 1 : 0;
  ::closedir(directory);
  return count;
}

std::uint64_t resident_bytes(pid_t pid) {
  const std::string status = read_file("/proc/" + std::to_string(pid) + "/status");
  constexpr std::string_view kField = "VmRSS:";
  return std::stoull(status.substr(status.find(kField) + kField.size())) * kKiB;
}

// Returns when the node has nothing left of them.
void kill_clients(NodeProcess& node, int count, Random& random) {
  constexpr int kAtOnce = 5;
  for (int killed = 0; killed < count; killed += kAtOnce) {
    std::deque<PagedHolder> holders;
    while (holders.size() < kAtOnce) {
      holders.emplace_back(Environment{{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "1s"}},
                           HolderOptions{.heap_mib = 12, .local_mib = 4});
      holders.back().begin(random.one_in(2) ? "fill\nchurn" : "fill\nrounds");
    }
    holders.back().await_done();
    for (PagedHolder& holder : holders) {
      holder.process().signal(SIGKILL);
      std::this_thread::sleep_for(std::chrono::microseconds{random.below(8000)});
    }
  }
  cr_assert(eventually([&] {
    const Json stat = node.stat();
    return stat.count("used_bytes") == 0 && stat.count("clients") == 0;
  }));
}

}  // namespace

TestSuite(room, .timeout = 240);

Test(room, a_full_node_leaves_pages_local) {
  NodeProcess node({.capacity = "10M"});
  run_with_one_warning({{"FARHEAP_REMOTE", node.url()}}, node.url());
}

Test(room, a_quota_leaves_pages_local) {
  NodeProcess node({.listen = "shm", .arguments = {"--quota", "10M"}});
  const PagedOutcome outcome = run_with_one_warning({{"FARHEAP_REMOTE", node.url()}}, "quota");
  cr_assert_leq(outcome.largest("remote_peak_bytes"), 10 * kMiB);
}

Test(room, remote_max_leaves_pages_local) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_REMOTE_MAX", "9M"}});
  holder.order("fill");
  // A page that compresses gives its slot back, and eviction rests before it tries that one again.
  cr_assert(eventually([&] { return holder.stat().count("remote_bytes") == 9 * kMiB; }), "%s",
            holder.stat().source().c_str());
  const PagedOutcome outcome = finish_with_one_warning(holder, "FARHEAP_REMOTE_MAX");
  cr_assert_eq(outcome.largest("remote_peak_bytes"), 9 * kMiB);
}

Test(room, that_comes_back_is_used_while_the_program_sleeps) {
  NodeProcess node({.capacity = "32M"});
  PagedHolder first({{"FARHEAP_REMOTE", node.url()}}, {.heap_mib = 32, .compresses = false});
  first.order("fill");
  PagedHolder second({{"FARHEAP_REMOTE", node.url()}}, {.heap_mib = 28, .compresses = false});
  second.order("fill");
  cr_assert_gt(second.stat().count("local_bytes"), 16 * kMiB);
  std::this_thread::sleep_for(std::chrono::milliseconds{500});  // Until its agent has gone quiet.
  first.finish();
  cr_assert(eventually([&] { return second.stat().count("local_bytes") <= 8 * kMiB; }));
  finish_with_one_warning(second, node.url());
}

Test(room, strict_ends_the_process) {
  NodeProcess node({.capacity = "10M"});
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_STRICT", "1"}});
  cr_assert(contains(holder.die_of("fill"), "FARHEAP_STRICT"));
}

Test(room, a_heap_that_needs_both_this_host_and_the_node_is_no_lack_of_it) {
  NodeProcess node({.capacity = "56M"});
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_STRICT", "1"}},
                     {.heap_mib = 64, .local_mib = 24});
  for (const char* order : {"fill", "check", "scatter", "fill", "check"}) holder.order(order);
  assert_silent(holder.finish().err);
}

Test(room, the_spill_directory_takes_the_rest_across_forks_and_keeps_no_file) {
  NodeProcess node({.capacity = "6M"});
  const TemporaryDirectory spill;
  PagedHolder holder(
      {{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_SPILL", spill.path()}, {"FARHEAP_STRICT", "1"}});
  holder.order("fill");
  cr_assert_gt(holder.stat().count("spilled_bytes"), 16 * kMiB);
  for (const char* order : {"fork", "scatter", "fill", "check", "leave"}) holder.order(order);
  cr_assert_eq(entries_in(spill.path()), 0);
  const PagedOutcome outcome = holder.finish();
  cr_assert_str_empty(outcome.err.c_str());
  cr_assert(kept_to_its_limit(outcome));
}

Test(room, a_full_disk_leaves_pages_local) {
  NodeProcess node({.capacity = "6M"});
  const TemporaryDirectory spill;
  const Arguments on_a_small_disk = {
      "unshare", "--mount", "sh", "-c", R"(mount -t tmpfs -o size=5M none "$0" && exec "$@")", spill.path()};
  if (run(concat(on_a_small_disk, {"true"})).status != 0) cr_skip_test("needs a mount namespace of its own");
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_SPILL", spill.path()}},
                     {.prefix = on_a_small_disk});
  holder.order("fill");
  cr_assert(eventually([&] { return holder.stat().count("spilled_bytes") > 4 * kMiB; }));
  finish_with_one_warning(holder, "No space left");
}

Test(room, a_hundred_forks_leave_under_twice_the_live_data) {
  NodeProcess node({.listen = "shm"});
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}}, {.heap_mib = 16, .local_mib = 4});
  for (const char* order : {"fill", "rounds", "check"}) holder.order(order);
  cr_assert_lt(node.stat().count("used_bytes"), 2 * (16 * kMiB));
  holder.finish();
}

Test(slow, two_hundred_killed_clients_leave_nothing_behind, .timeout = 600) {
  for (const char* transport : {"tcp", "shm"}) {
    NodeProcess node({.listen = transport});
    const pid_t pid = node.process().pid();
    const std::string descriptors = "/proc/" + std::to_string(pid) + "/fd";
    const std::size_t descriptors_at_first = entries_in(descriptors);
    const std::uint64_t resident_at_first = resident_bytes(pid);
    Random random(1);
    kill_clients(node, 200, random);
    cr_assert(eventually([&] { return entries_in(descriptors) <= descriptors_at_first; }));
    cr_assert(eventually([&] { return resident_bytes(pid) < resident_at_first + 4 * kMiB; }));
  }
}

}  // namespace farheap::testing
