// Limits and the miss curve, on real programs.
#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>

#include "tests/cli/holder.h"

namespace farheap::testing {
namespace {

constexpr Duration kTimeout = std::chrono::minutes{10};

// Zero once it has ended.
std::uint64_t proportional_anonymous_bytes(const std::string& pid) {
  try {
    const std::string rollup = read_file("/proc/" + pid + "/smaps_rollup");
    return std::stoull(rollup.substr(rollup.find("Pss_Anon:") + sizeof "Pss_Anon:")) * kKiB;
  } catch (const std::exception&) {
    return 0;
  }
}

// A helper shows its program's memory as its own.
bool is_helper(const std::string& pid) {
  return run({"cat", "/proc/" + pid + "/comm"}).out == "farheap-helper\n";
}

// As the kernel counts it, of a process and its children. They are stopped meanwhile, since memory passes
// from one to another.
std::uint64_t family_bytes(const Process& parent) {
  const std::string pid = std::to_string(parent.pid());
  kill(-parent.pid(), SIGSTOP);
  std::uint64_t bytes = proportional_anonymous_bytes(pid);
  std::istringstream children{read_file("/proc/" + pid + "/task/" + pid + "/children")};
  for (std::string child; children >> child;) {
    if (!is_helper(child)) bytes += proportional_anonymous_bytes(child);
  }
  kill(-parent.pid(), SIGCONT);
  return bytes;
}

Json report_of(const Arguments& before, const Arguments& after, std::uint64_t limit_mib) {
  const NodeProcess node{{.listen = "shm"}};
  const TemporaryDirectory directory;
  const Arguments prefix = {command_path(),
                            "run",
                            "--local",
                            std::to_string(limit_mib) + "M",
                            "--remote",
                            node.url(),
                            "--report",
                            directory / "report",
                            "--"};
  const Outcome outcome = run(concat(concat(before, prefix), after), {.timeout = kTimeout});
  const std::vector<Json> reports = read_reports(directory / "report");
  cr_assert(outcome.status == 0 && !reports.empty(), "%s", outcome.describe().c_str());
  return reports.back();
}

void check_estimate_at_twice(std::uint64_t limit_mib, const Arguments& before, const Arguments& after = {}) {
  const Json small = report_of(before, after, limit_mib);
  cr_assert_eq(small.count("miss_curve/3/local_limit_bytes"), 2 * limit_mib * kMiB);
  const double estimated = small.number("miss_curve/3/pages_fetched");
  // How a program's threads interleave changes its fetches from run to run.
  std::array<double, 3> runs{};
  for (double& fetched : runs) fetched = report_of(before, after, 2 * limit_mib).number("pages_fetched");
  std::ranges::sort(runs);
  const double real = runs[1];
  cr_log_info("estimated %.0f pages, fetched %.0f", estimated, real);
  cr_expect(real > 0 && std::abs(estimated - real) <= real / 4, "estimated %.0f pages, fetched %.0f",
            estimated, real);
}

}  // namespace

TestSuite(jobs, .timeout = 900);

Test(jobs, a_python_pool_stays_inside_one_budget) {
  constexpr std::uint64_t kProcesses = 9;
  constexpr std::uint64_t kUnpageableBytesEach = 4 * kMiB;
  const Arguments pool = {"/usr/bin/python3", source_path("tests/cli/worker_pool.py")};
  const NodeProcess node{{.listen = "shm"}};
  const TemporaryDirectory directory;
  Process job{concat({command_path(), "run", "--job-local", "160M", "--remote", node.url(), "--report",
                      directory / "report", "--"},
                     pool)};
  std::uint64_t peak_bytes = 0;
  const auto ended = [&] {
    peak_bytes = std::max(peak_bytes, family_bytes(job));
    return !job.running();
  };
  cr_assert(eventually(ended, kTimeout), "%s", job.err().c_str());
  const Outcome outcome = job.wait();
  cr_assert(outcome.status == 0 && outcome.out == run(pool).out, "%s", outcome.describe().c_str());
  cr_expect(peak_bytes > 100 * kMiB && peak_bytes <= 160 * kMiB + kProcesses * kUnpageableBytesEach,
            "%lu MiB", peak_bytes / kMiB);
  const std::vector<Json> reports = read_reports(directory / "report");
  cr_expect_geq(
      std::ranges::count_if(reports, [](const Json& json) { return json.count("pages_fetched") > 0; }), 8);
}

Test(jobs, a_running_redis_is_squeezed_and_released_with_its_digest_unchanged) {
  const NodeProcess node;
  const TemporaryDirectory directory;
  const Process server{{command_path(), "run", "--local", "400M", "--remote", node.url(), "--",
                        "redis-server", "--port", "0", "--unixsocket", directory / "socket", "--save", "",
                        "--enable-debug-command", "yes"}};
  const auto ask = [&](const Arguments& words) {
    return run(concat({"redis-cli", "-s", directory / "socket"}, words)).out;
  };
  const std::string pid = std::to_string(server.pid());
  cr_assert(eventually([&] { return ask({"ping"}) == "PONG\n"; }), "%s", server.err().c_str());
  ask({"eval", "for i = 1, 80000 do redis.call('set', i, string.rep(redis.sha1hex(i), 88)) end", "0"});
  const std::string digest = ask({"debug", "digest"});
  cr_assert(digest.size() == 41 && proportional_anonymous_bytes(pid) > 270 * kMiB);

  output_of({"limit", pid, "100M"});
  cr_assert(eventually([&] { return proportional_anonymous_bytes(pid) <= 116 * kMiB; }));
  cr_expect(ask({"debug", "digest"}) == digest);
  cr_expect_leq(proportional_anonymous_bytes(pid), 116 * kMiB);

  output_of({"limit", pid, "400M"});
  cr_expect(ask({"debug", "digest"}) == digest);
  cr_expect_gt(proportional_anonymous_bytes(pid), 270 * kMiB);
}

Test(jobs, the_miss_curve_foresees_skewed_access) {
  check_estimate_at_twice(64, {}, {build_path("tools/bench/pattern"), "skewed", "256"});
}

// A benchmark, since its two threads make sort's own fetches vary by nearly the whole allowance.
Test(estimate, the_miss_curve_foresees_sort, .timeout = 900) {
  check_estimate_at_twice(83, {source_path("tests/workloads/sort.sh")});
}

Test(jobs, the_miss_curve_foresees_redis) {
  check_estimate_at_twice(85, {source_path("tests/workloads/redis.sh")});
}

}  // namespace farheap::testing
