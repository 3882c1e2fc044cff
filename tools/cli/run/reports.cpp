// The only file that includes nlohmann-json, which is slow to compile.
#include "tools/cli/run/reports.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <algorithm>
#include <cinttypes>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/settings/parse.h"
#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "core/stats/plain_text.h"
#include "tools/cli/monitor/describe.h"
#include "transport/host/job_id.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

constexpr std::size_t kMaxProcessesListed = 5;

Duration from_microseconds(double microseconds) { return Duration{std::llround(microseconds * 1e3)}; }

Report to_report(const nlohmann::json& json) {
  Report report{.snapshot = {.pid = json.at("pid"), .command = json.at("command"), .job_id = json.at("job")}};
  for (const SnapshotField& field : snapshot_fields()) {
    const nlohmann::json& value = json.at(std::string(field.name));
    report.snapshot.*field.value =
        value.is_number_float() ? std::llround(value.get<double>() * 1e9) : value.get<std::uint64_t>();
  }
  report.rates = rates_between({}, report.snapshot);
  report.rates.p50 = from_microseconds(json.at("fault_latency_us").at("p50"));
  report.rates.p99 = from_microseconds(json.at("fault_latency_us").at("p99"));
  for (const nlohmann::json& point : json.at("miss_curve")) {
    report.curve.push_back({point.at("local_limit_bytes"), point.at("pages_fetched")});
  }
  return report;
}

// A daemon may outlive us with this file's path in its environment, and our pid may be reused. So the
// file gets a descriptor number that another process is unlikely to have open.
Descriptor unnamed_file() {
  constexpr int kUnusualNumber = 987;
  Descriptor file{memfd_create("farheap-reports", MFD_CLOEXEC)};
  Descriptor moved{fcntl(file.get(), F_DUPFD_CLOEXEC, kUnusualNumber)};
  return moved.valid() ? std::move(moved) : std::move(file);
}

// An agent holds a shared lock until it has written the line of each process that reports here. One that
// outlives the program, as a daemon does, is not waited for.
void await_last_lines(int file) {
  constexpr Duration kLookInterval = std::chrono::milliseconds{2};
  const Instant deadline = deadline_in(std::chrono::seconds{1});
  while (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && monotonic_now() < deadline) {
    std::this_thread::sleep_for(kLookInterval);
  }
  flock(file, LOCK_UN);
}

std::string read_from(int file, off_t offset) {
  std::string text;
  std::vector<char> block(64 * kKiB);
  for (ssize_t count = 0; (count = pread(file, block.data(), block.size(), offset)) > 0; offset += count) {
    text.append(block.data(), count);
  }
  return text;
}

std::string describe_one(const Report& report) {
  const Snapshot& snapshot = report.snapshot;
  return format_text("farheap: summary of %s (pid %" PRIu64 ")\n", printable(snapshot.command).c_str(),
                     snapshot.pid) +
         labelled("peak", format_size(snapshot.local_peak_bytes) + " local of a limit of " +
                              format_size(snapshot.local_limit_bytes) + ", " +
                              format_size(snapshot.remote_peak_bytes) + " remote; " +
                              format_size(snapshot.unmanaged_bytes) + " unmanaged at the end") +
         describe_traffic(snapshot, report.rates) + describe_curve(report.curve);
}

std::string describe_several(const std::vector<Report>& reports) {
  constexpr const char* kRow = "  %8s %10s %11s %8s %8s %8s  %s\n";
  const auto row = [](const std::string& pid, const Snapshot& snapshot, bool with_peaks) {
    return format_text(kRow, pid.c_str(), with_peaks ? format_size(snapshot.local_peak_bytes).c_str() : "",
                       with_peaks ? format_size(snapshot.remote_peak_bytes).c_str() : "",
                       format_size(snapshot.pages_fetched * kPageBytes).c_str(),
                       format_size(snapshot.pages_evicted * kPageBytes).c_str(),
                       format_duration(Duration{snapshot.stall_ns}).c_str(),
                       printable(snapshot.command).c_str());
  };
  std::string text =
      format_text("farheap: %zu processes had a pager\n", reports.size()) +
      format_text(kRow, "pid", "peak local", "peak remote", "fetched", "evicted", "stalled", "command");
  Snapshot total;
  for (std::size_t index = 0; index < reports.size(); ++index) {
    const Snapshot& snapshot = reports[index].snapshot;
    if (index < kMaxProcessesListed) text += row(std::to_string(snapshot.pid), snapshot, true);
    total.pages_fetched += snapshot.pages_fetched;
    total.pages_evicted += snapshot.pages_evicted;
    total.stall_ns += snapshot.stall_ns;
  }
  return text + row("all", total, false);
}

}  // namespace

Result<ReportCollector> ReportCollector::start(const Settings& settings) {
  ReportCollector collector;
  if (settings.report_file.empty()) {
    collector.file_ = unnamed_file();
    const std::string path = format_text("/proc/%d/fd/%d", getpid(), collector.file_.get());
    setenv("FARHEAP_REPORT", path.c_str(), 1);
  } else {
    collector.file_.reset(
        open(settings.report_file.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  }
  collector.start_ = collector.file_.valid() ? lseek(collector.file_.get(), 0, SEEK_END) : -1;
  if (collector.start_ < 0) return system_failure("read the report back, as a summary needs");
  collector.job_id_ = settings.job_id.empty() ? new_job_id() : settings.job_id;
  setenv(kJobVariable, collector.job_id_.c_str(), 1);
  return collector;
}

std::vector<Report> ReportCollector::collect() const {
  std::vector<Report> reports;
  await_last_lines(file_.get());
  const std::string text = read_from(file_.get(), start_);
  for (const std::string_view line : split(text, '\n')) {
    try {
      Report report = to_report(nlohmann::json::parse(line));
      if (report.snapshot.job_id == job_id_) reports.push_back(std::move(report));
    } catch (const nlohmann::json::exception&) {
      continue;  // The user's file may have other writers.
    }
  }
  std::ranges::stable_sort(reports, std::greater{}, [](const Report& report) {
    return std::pair{report.snapshot.pages_fetched, report.snapshot.pages_evicted};
  });
  return reports;
}

std::string summarize(const std::vector<Report>& reports) {
  if (reports.empty()) {
    return "farheap: nothing to sum up: no process grew large enough to be paged\n";
  }
  return (reports.size() > 1 ? describe_several(reports) : "") + describe_one(reports.front());
}

}  // namespace farheap::cli
