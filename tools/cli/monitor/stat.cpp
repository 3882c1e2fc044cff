// farheap stat: one process, one node or this user's processes, once or at intervals.
#include <array>
#include <cstdio>
#include <functional>
#include <map>
#include <thread>

#include "core/settings/quantities.h"
#include "core/stats/json_writer.h"
#include "core/stats/plain_text.h"
#include "tools/cli/commands.h"
#include "tools/cli/monitor/describe.h"
#include "tools/cli/monitor/processes.h"
#include "tools/cli/run/launch.h"
#include "transport/os/clock.h"

namespace farheap::cli {
namespace {

constexpr unsigned kLinesPerHeading = 22;

struct Style {
  bool json = false;
  Duration every{};  // Zero for once.

  bool once() const { return every == Duration::zero(); }
};

// Gives the text to print; nothing once what it watches has ended. It is told when a heading is due.
using Sample = std::function<Result<std::string>(bool with_heading)>;

Result<int> print_samples(const Style& style, const Sample& sample) {
  Instant due = monotonic_now();
  for (unsigned count = 0;; ++count) {
    const Result<std::string> text = sample(count % kLinesPerHeading == 0);
    if (!text.ok()) return text.status();
    std::fputs(text->c_str(), stdout);
    if (std::fflush(stdout) != 0 || style.once() || text->empty()) return 0;
    due = std::max(due + style.every, monotonic_now());
    std::this_thread::sleep_until(due);
  }
}

std::string columns(std::initializer_list<std::string> cells, int width) {
  std::string line;
  for (const std::string& cell : cells) line += format_text(" %*s", width - 1, cell.c_str());
  return line;
}

std::string interval_line(const Snapshot& before, const Snapshot& now, bool with_heading) {
  constexpr int kWidth = 7;
  const Rates rates = rates_between(before, now);
  const std::string heading =
      columns({"limit", "local", "remote", "unmgd", "flt/s", "in/s", "out/s", "p99", "pfhit", "stall", "cpu"},
              kWidth) +
      "\n";
  return (with_heading ? heading : "") +
         columns({format_size(now.local_limit_bytes), format_size(now.local_bytes),
                  format_size(now.remote_bytes), format_size(now.unmanaged_bytes), format_count(rates.faults),
                  format_byte_rate(rates.fetched_bytes), format_byte_rate(rates.written_bytes),
                  format_latency(rates.p99), format_share(rates.prefetch_accuracy),
                  format_share(rates.stalled), format_share(rates.pager_cpu)},
                 kWidth) +
         "\n";
}

Result<int> stat_process(const std::string& target, const Style& style) {
  const Result<pid_t> pid = parse_pid(target);
  if (!pid.ok()) return Status{Error::kInvalid, pid.status().message() + ", and a node's URL has ://"};
  Snapshot before;
  return print_samples(style, [&](bool with_heading) -> Result<std::string> {
    Result<Snapshot> now = snapshot_of(*pid);
    if (!now.ok()) return before.pid != 0 ? Result<std::string>{std::string{}} : now.status();
    const Snapshot earlier = std::exchange(before, *now);
    if (style.json) return to_json(*now) + "\n";
    return style.once() ? describe_process(*now) : interval_line(earlier, *now, with_heading);
  });
}

std::string node_line(const NodeStats& before, const NodeStats& now, Duration interval, bool with_heading) {
  constexpr int kWidth = 10;
  const auto rate = [&](std::uint64_t NodeStats::* field) -> std::string {
    if (before.incarnation != now.incarnation) return "-";
    return format_byte_rate(static_cast<double>(now.*field - before.*field) /
                            std::chrono::duration<double>(interval).count());
  };
  const std::string heading =
      columns({"state", "capacity", "used", "clients", "read/s", "written/s", "refusals"}, kWidth) + "\n";
  return (with_heading ? heading : "") +
         columns({name_of(state_of(now)), format_size(now.capacity_bytes), format_size(now.used_bytes),
                  std::to_string(now.clients), rate(&NodeStats::bytes_read), rate(&NodeStats::bytes_written),
                  std::to_string(now.refusals)},
                 kWidth) +
         "\n";
}

Result<int> stat_node(const std::string& target, const Arguments& arguments, const Style& style) {
  const Result<NodeUrl> url = parse_node_url(target);
  if (!url.ok()) return url.status();
  const Result<Settings> settings = settings_from(arguments);
  if (!settings.ok()) return settings.status();
  const Result<SessionOptions> options = observer_options(*settings);
  if (!options.ok()) return options.status();

  NodeStats before;
  Instant asked = monotonic_now();
  return print_samples(style, [&](bool with_heading) -> Result<std::string> {
    const Result<NodeStats> now = query_node(*url, *options, deadline_in(kNodePatience));
    if (!now.ok()) return now.status();
    if (style.json) return to_json(*url, *now) + "\n";
    if (style.once()) return describe_node(*url, *now);
    const Instant previous = std::exchange(asked, monotonic_now());
    return node_line(std::exchange(before, *now), *now, asked - previous, with_heading);
  });
}

std::string job_table(const Jobs& jobs) {
  constexpr int kWidth = 8;
  std::string text = columns({"paging", "local", "remote", "cgroup", "cap"}, kWidth) + "  job\n";
  for (const auto& [id, job] : jobs) {
    const bool is_capped = job.cap_bytes != 0;
    text += columns({std::to_string(job.processes), format_size(job.local_bytes),
                     format_size(job.remote_bytes), is_capped ? format_size(job.cap_used_bytes) : "-",
                     is_capped ? format_size(job.cap_bytes) : "-"},
                    kWidth) +
            "  " + printable(id) + "\n";
  }
  return text;
}

std::string process_table(const std::vector<Snapshot>& snapshots, std::map<std::uint64_t, Snapshot>& before) {
  constexpr int kWidth = 8;
  if (snapshots.empty()) return "No process is paging. One starts to when it has mapped half its limit.\n";
  std::string text = columns({"pid", "limit", "local", "remote", "unmgd", "flt/s", "stall"}, kWidth) +
                     format_text("  %-16s  command\n", "job");
  std::map<std::uint64_t, Snapshot> seen;
  for (const Snapshot& now : snapshots) {
    const Rates rates = rates_between(before[now.pid], now);
    text +=
        columns({std::to_string(now.pid), format_size(now.local_limit_bytes), format_size(now.local_bytes),
                 format_size(now.remote_bytes), format_size(now.unmanaged_bytes), format_count(rates.faults),
                 format_share(rates.stalled)},
                kWidth) +
        format_text("  %-16s  %s\n", printable(now.job_id).c_str(), printable(now.command).c_str());
    seen[now.pid] = now;
  }
  before = std::move(seen);
  return text + "\n" + job_table(jobs_of(snapshots));
}

Result<int> stat_all(const Style& style) {
  std::map<std::uint64_t, Snapshot> before;
  return print_samples(style, [&](bool /*with_heading*/) -> Result<std::string> {
    const std::vector<Snapshot> snapshots = snapshot_all();
    if (!style.json) return process_table(snapshots, before);
    std::vector<std::string> objects;
    objects.reserve(snapshots.size());
    for (const Snapshot& snapshot : snapshots) objects.push_back(to_json(snapshot));
    return json_array(objects) + "\n";
  });
}

Result<int> run(const Arguments& arguments) {
  const Result<Duration> every = interval_from(arguments, Duration::zero());
  if (!every.ok()) return every.status();
  const Style style{.json = arguments.has("json"), .every = *every};
  if (!arguments.has("PID|URL")) return stat_all(style);
  const std::string target = arguments.value("PID|URL");
  return target.find(':') != std::string::npos ? stat_node(target, arguments, style)
                                               : stat_process(target, style);
}

}  // namespace

Command stat_command() {
  return {
      .name = "stat",
      .summary = "Show the statistics of a process or a node",
      .description =
          "With no operand, lists the processes of this user that have a pager, then their jobs, each with "
          "its cgroup's usage and cap; root sees everyone's. "
          "Reading statistics never stops or slows a process, and works while it is stopped.\n"
          "With --every, a process gets one line for each interval until it ends, and the first line covers "
          "its life so far. The columns are its limit; local, remote and unmanaged memory; faults, bytes "
          "fetched and bytes written each second; the 99th percentile of fault latency; the share of "
          "prefetched pages that were used; the share of time stalled; and the pager's use of a processor.",
      .options = {{.name = "json", .help = "Print one line of JSON: an object, or an array for the list"},
                  {.name = "every", .value_name = "DURATION", .help = "Print again at this interval"},
                  option_for("FARHEAP_KEY_FILE")},
      .operands = {{.name = "PID|URL", .help = "A process, or a node", .required = false}},
      .examples = {"farheap stat", "farheap stat 4242 --every 1s", "farheap stat tcp://mem1 --json"},
      .run = run,
  };
}

}  // namespace farheap::cli
