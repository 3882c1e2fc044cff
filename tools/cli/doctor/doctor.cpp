// farheap doctor: checks this host and its nodes, and prints each fix.
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "core/settings/parse.h"
#include "core/settings/text.h"
#include "core/stats/plain_text.h"
#include "tools/cli/commands.h"
#include "tools/cli/doctor/host_checks.h"
#include "tools/cli/doctor/trial.h"
#include "tools/cli/help.h"
#include "tools/cli/installation.h"
#include "tools/cli/monitor/nodes.h"
#include "tools/cli/monitor/path_probe.h"
#include "tools/cli/run/launch.h"
#include "tools/cli/run/preflight.h"
#include "tools/cli/run/reports.h"
#include "tools/cli/run/supervise.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"

namespace farheap::cli {
namespace {

using enum Verdict;

constexpr std::size_t kRoundTrips = 15;

class Chart {
 public:
  // False for a failure.
  bool add(const Finding& finding) {
    constexpr std::array<const char*, 3> kVerdicts = {"ok", "note", "FAIL"};
    constexpr int kIndent = 19;
    std::printf("%-6s%-13s%s", kVerdicts.at(static_cast<std::size_t>(finding.verdict)),
                finding.subject.c_str(), wrap(printable(finding.text), kIndent).c_str());
    for (const std::string& fix : finding.fixes)
      std::printf("%*s%s\n", kIndent, "fix: ", printable(fix).c_str());
    std::fflush(stdout);
    failures_ += finding.verdict == kFail ? 1 : 0;
    return finding.verdict != kFail;
  }

  unsigned failures() const { return failures_; }

 private:
  unsigned failures_ = 0;
};

Finding unreachable(const NodeUrl& url, const Status& status) {
  Finding finding = failure("node", status);
  if (status.error() == Error::kUnreachable || status.error() == Error::kTimedOut) {
    finding.fixes = {"farheap serve --listen " + to_string(url) + " --capacity 50%" +
                     (url.scheme == Scheme::kShm ? "" : " --key-file KEY  # on that host")};
  }
  return finding;
}

Finding check_node(const NodeUrl& url, const SessionOptions& options) {
  Result<std::unique_ptr<Session>> session = Session::connect(url, options, deadline_in(kNodePatience));
  if (!session.ok()) return unreachable(url, session.status());
  std::array<Duration, kRoundTrips> trips{};
  const Instant deadline = deadline_in(kNodePatience);
  for (Duration& trip : trips) {
    const Instant start = monotonic_now();
    if (const Result<NodeStats> answer = (*session)->query_stats(deadline); !answer.ok()) {
      return failure("node", answer.status());
    }
    trip = monotonic_now() - start;
  }
  std::ranges::sort(trips);
  const NodeStats& node = (*session)->node();
  const std::uint64_t free_bytes = node.capacity_bytes - std::min(node.capacity_bytes, node.used_bytes);
  return {state_of(node) == NodeState::kUp ? kOk : kNote, "node",
          to_string(url) + " is " + name_of(state_of(node)) + ", with " + format_size(free_bytes) +
              " free of " + format_size(node.capacity_bytes) + "; round trip " +
              format_duration(trips[kRoundTrips / 2])};
}

Finding check_path_to(const NodeUrl& url, const SessionOptions& options, bool measures) {
  if (!measures) {
    const Result<bool> is_tried = check_path(url, options);
    if (!is_tried.ok()) return failure("path", is_tried.status());
    return *is_tried ? Finding{kOk, "path", "a page went to " + to_string(url) + " and came back"}
                     : Finding{kNote, "path", "not tried, since " + to_string(url) + " has no room"};
  }
  const Result<PathFigures> figures = measure_path(url, options);
  if (!figures.ok()) return failure("path", figures.status());
  constexpr double kBytesPerGigabit = 1e9 / 8;
  return {kOk, "path",
          format_text("%s reads a page in %s; in bulk it reads %.2f Gb/s and writes %.2f Gb/s",
                      to_string(url).c_str(), format_duration(figures->page_read).c_str(),
                      figures->read_bytes_per_second / kBytesPerGigabit,
                      figures->written_bytes_per_second / kBytesPerGigabit)};
}

// In a child. Of the user's settings, those that would keep the trial's pages off this node are dropped.
int start_trial(const std::string& remote, int messages) {
  for (const char* variable : {"FARHEAP_JOB_LOCAL", "FARHEAP_REDUNDANCY", "FARHEAP_REMOTE_MAX",
                               "FARHEAP_ONLY", "FARHEAP_EXCEPT", "FARHEAP_LOG"}) {
    unsetenv(variable);
  }
  if (!remote.empty()) unsetenv("FARHEAP_SPILL");
  setenv("FARHEAP_REMOTE", remote.c_str(), 1);
  setenv("FARHEAP_LOCAL", format_size(kTrialLocalBytes).c_str(), 1);
  setenv("FARHEAP_TIMEOUT", format_duration(kNodePatience).c_str(), 1);
  dup2(messages, STDERR_FILENO);
  if (const Status status = preload_library(); !status.ok()) {
    log_line("%s", status.message().c_str());
    return kOwnFailureStatus;
  }
  return execute({command_path(), "trial"});
}

Finding failed_trial(const std::string& place, int wait_status, const std::string& messages) {
  std::string cause =
      WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status)) : "no page made the round trip";
  if (const std::vector<std::string_view> lines = split(messages, '\n'); !lines.empty()) cause = lines.back();
  if (constexpr std::string_view kPrefix = "farheap: "; cause.starts_with(kPrefix))
    cause.erase(0, kPrefix.size());
  return failure("paging", {Error::kSystem, "over " + place + ": " + cause});
}

// `remote` is empty for a disk of this host.
Finding try_paging(const std::string& remote) {
  const Result<ReportCollector> collector = ReportCollector::start(Settings{});
  if (!collector.ok()) return failure("paging", collector.status());
  const Descriptor messages{memfd_create("farheap-messages", MFD_CLOEXEC)};
  const Result<int> wait_status = supervise([&] { return start_trial(remote, messages.get()); });
  if (!wait_status.ok()) return failure("paging", wait_status.status());

  const std::string place = remote.empty() ? "a disk of this host" : remote;
  const std::vector<Report> reports = collector->collect();
  if (*wait_status != 0 || reports.empty() || reports.front().snapshot.pages_fetched == 0) {
    return failed_trial(place, *wait_status, reread_proc_file(messages.get()).value_or(""));
  }
  const Report& report = reports.front();
  return {kOk, "paging",
          "over " + place + ": evicted " + format_size(report.snapshot.pages_evicted * kPageBytes) +
              ", fetched " + format_size(report.snapshot.pages_fetched * kPageBytes) +
              ", every byte right; faults take " + format_latency(report.rates.p50) + " (p50), " +
              format_latency(report.rates.p99) + " (p99)"};
}

void examine(Settings& settings, bool measures, Chart& chart) {
  for (const Finding& finding : check_host(settings)) chart.add(finding);
  const bool host_is_fit = chart.failures() == 0;
  if (const Status status = check_files(settings); !status.ok()) chart.add(failure("files", status));
  const Status passed_on = pass_on_piped_key(settings);
  const Result<SessionOptions> options = passed_on.ok() ? observer_options(settings) : passed_on;
  if (!options.ok()) {
    chart.add(failure("key", options.status()));
    return;
  }

  std::vector<std::string> to_try(settings.remote.empty() ? 1 : 0);
  for (const NodeUrl& url : settings.remote) {
    if (chart.add(check_node(url, *options)) && chart.add(check_path_to(url, *options, measures)))
      to_try.push_back(to_string(url));
  }
  if (!host_is_fit || to_try.empty()) {
    chart.add({kNote, "paging", "not tried, because of the failures above"});
    return;
  }
  for (const std::string& remote : to_try) chart.add(try_paging(remote));
}

Result<int> run(const Arguments& arguments) {
  Chart chart;
  if (Result<Settings> settings = settings_from(arguments); settings.ok()) {
    examine(*settings, arguments.has("measure"), chart);
  } else {
    chart.add(failure("settings", settings.status()));
  }
  if (chart.failures() == 0) {
    std::puts("\nfarheap works here.");
    return 0;
  }
  std::printf("\n%u %s failed.\n", chart.failures(), chart.failures() == 1 ? "check" : "checks");
  return kFailureStatus;
}

}  // namespace

Command doctor_command() {
  std::vector<Option> options = node_options();
  options.push_back({.name = "measure", .help = "Also time pages to and from each node, for about a second"});
  return {
      .name = "doctor",
      .summary = "Check this host and its nodes, and print each fix",
      .description =
          "Checks the settings, access to userfaultfd, the kernel's features, seccomp, the cgroup's limit, "
          "memlock and RDMA devices, and times a round trip to each node. It ends by running a small program "
          "under farheap that evicts to each node, or with none to a disk of this host, and checks every "
          "byte that comes back.\n"
          "It changes nothing. The status is 1 if a check fails; a note is not a failure.",
      .options = with_rdma_options(options),
      .examples = {"farheap doctor", "farheap doctor --remote rdma://mem1 --key-file key --measure"},
      .run = run,
  };
}

}  // namespace farheap::cli
