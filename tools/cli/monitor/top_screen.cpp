#include "tools/cli/monitor/top_screen.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cwchar>
#include <map>
#include <set>

#include "core/settings/quantities.h"
#include "core/stats/plain_text.h"

namespace farheap::cli {
namespace {

constexpr std::size_t kPidColumns = 7;
constexpr std::size_t kMinNameAndBarColumns = 22;
constexpr std::size_t kMaxNameColumns = 32;
constexpr std::size_t kShortJobColumns = 8;
constexpr double kTroublingStall = 0.5;
constexpr std::array<const char*, 4> kOrderNames = {"size", "faults", "stall", "pid"};

std::string left(std::string_view bytes, std::size_t columns);

struct Column {
  std::string_view title;
  std::size_t least_screen;  // Narrower screens leave it out.
  std::string (*cell)(const ProcessRow& row);

  std::size_t width() const { return std::max<std::size_t>(title.size(), 5) + 1; }
};

constexpr auto kColumns = std::to_array<Column>({
    {"     JOB", 96, [](const ProcessRow& row) { return left(row.snapshot.job_id, kShortJobColumns); }},
    {"LOCAL", 0, [](const ProcessRow& row) { return format_size(row.snapshot.local_bytes); }},
    {"LIMIT", 0, [](const ProcessRow& row) { return format_size(row.snapshot.local_limit_bytes); }},
    {"REMOTE", 0, [](const ProcessRow& row) { return format_size(row.snapshot.remote_bytes); }},
    {"TIER", 132, [](const ProcessRow& row) { return format_size(row.snapshot.tier_bytes); }},
    {"RATIO", 144, [](const ProcessRow& row) { return format_ratio(row.snapshot); }},
    {"TRHIT", 132, [](const ProcessRow& row) { return format_share(row.rates.tier_share); }},
    {"WIRE/S", 144, [](const ProcessRow& row) { return format_byte_rate(row.rates.wire_bytes); }},
    {"UNMGD", 68, [](const ProcessRow& row) { return format_size(row.snapshot.unmanaged_bytes); }},
    {"FLT/S", 56, [](const ProcessRow& row) { return format_count(row.rates.faults); }},
    {"IN/S", 104, [](const ProcessRow& row) { return format_byte_rate(row.rates.fetched_bytes); }},
    {"OUT/S", 104, [](const ProcessRow& row) { return format_byte_rate(row.rates.written_bytes); }},
    {"P50", 120, [](const ProcessRow& row) { return format_latency(row.rates.p50); }},
    {"P99", 74, [](const ProcessRow& row) { return format_latency(row.rates.p99); }},
    {"PFHIT", 80, [](const ProcessRow& row) { return format_share(row.rates.prefetch_accuracy); }},
    {"CPU", 120, [](const ProcessRow& row) { return format_share(row.rates.pager_cpu); }},
    {"STALL", 62, [](const ProcessRow& row) { return format_share(row.rates.stalled); }},
});

std::size_t minus(std::size_t value, std::size_t less) { return value - std::min(value, less); }

// Cut or padded to exactly `columns` cells. What the terminal's locale cannot show becomes '?'.
std::string left(std::string_view bytes, std::size_t columns) {
  const std::string text = printable(bytes);
  std::string fitted;
  for (std::size_t at = 0; at < text.size();) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, &text[at], text.size() - at, &state);
    const bool shown = length <= text.size() && wcwidth(character) >= 0;
    const std::size_t width = shown ? wcwidth(character) : 1;
    if (width > columns) break;
    fitted += shown ? text.substr(at, length) : "?";
    at += shown ? length : 1;
    columns -= width;
  }
  return fitted.append(columns, ' ');
}

std::string right(std::string_view text, std::size_t columns) {
  return std::string(minus(columns, text.size()), ' ').append(text);
}

struct Stretch {
  std::uint64_t bytes;
  char mark;
  Ink ink;
};

// The stretches end to end, in brackets, filling `columns` in proportion to their sizes.
void add_bar(Line& line, std::initializer_list<Stretch> stretches, std::size_t columns) {
  const std::size_t cells = minus(columns, 2);
  double whole = 0;
  for (const Stretch& stretch : stretches) whole += static_cast<double>(stretch.bytes);
  line.push_back({"["});
  double sum = 0;
  std::size_t drawn = 0;
  for (const Stretch& stretch : stretches) {
    sum += static_cast<double>(stretch.bytes);
    const std::size_t end = std::lround(sum / std::max(whole, 1.0) * static_cast<double>(cells));
    line.push_back({std::string(end - drawn, stretch.mark), stretch.ink});
    drawn = end;
  }
  line.push_back({std::string(cells - drawn, ' ') + "]"});
}

struct ProcessLayout {
  explicit ProcessLayout(std::size_t screen) {
    std::size_t spare = minus(screen, kPidColumns + 2);
    for (const Column& column : kColumns) {
      if (screen < column.least_screen) continue;
      columns.push_back(column);
      spare = minus(spare, column.width());
    }
    name = std::min(std::max(spare, kMinNameAndBarColumns) * 5 / 11, kMaxNameColumns);
    bar = std::max(spare, kMinNameAndBarColumns) - name;
  }

  Line heading() const {
    std::string text = right("PID", kPidColumns) + " " + left("COMMAND", name) + " " + left("MEMORY", bar);
    for (const Column& column : columns) text += right(column.title, column.width());
    return {{text, Ink::kHeading}};
  }

  Line line(const ProcessRow& row) const {
    const Snapshot& snapshot = row.snapshot;
    Line line = {
        {right(std::to_string(snapshot.pid), kPidColumns) + " " + left(snapshot.command, name) + " "}};
    add_bar(line,
            {{snapshot.local_bytes, '#', Ink::kLocal},
             {snapshot.far_bytes, '=', Ink::kRemote},
             {snapshot.unmanaged_bytes, '.', Ink::kUnmanaged}},
            bar);
    for (const Column& column : columns) {
      const bool troubling = column.title == "STALL" && row.rates.stalled >= kTroublingStall;
      line.push_back({right(column.cell(row), column.width()), troubling ? Ink::kTrouble : Ink::kPlain});
    }
    return line;
  }

  std::vector<Column> columns;
  std::size_t name = 0;
  std::size_t bar = 0;
};

// At most `rows` lines, the last of them blank, for the jobs that have most memory.
std::vector<Line> job_lines(const std::vector<ProcessRow>& processes, std::size_t screen, std::size_t rows) {
  constexpr std::size_t kId = 17;
  constexpr std::size_t kNumber = 7;
  constexpr std::size_t kFixedRows = 2;
  if (processes.empty() || rows <= kFixedRows) return {};
  Jobs by_id;
  for (const ProcessRow& row : processes) by_id[row.snapshot.job_id].add(row.snapshot);
  std::vector<std::pair<std::string, JobTotals>> jobs(by_id.begin(), by_id.end());
  std::ranges::stable_sort(jobs, std::greater{},
                           [](const auto& job) { return job.second.local_bytes + job.second.remote_bytes; });
  jobs.resize(std::min(jobs.size(), rows - kFixedRows));

  const std::size_t bar = std::max(minus(screen, kId + 5 * kNumber + 1), kNumber);
  const std::string name =
      jobs.size() < by_id.size() ? format_text("JOB (%zu of %zu)", jobs.size(), by_id.size()) : "JOB";
  std::vector<Line> lines = {
      {{left(name, kId) + right("PAGING", kNumber) + right("LOCAL", kNumber) + right("REMOTE", kNumber) +
            " " + left("CGROUP", bar) + right("USED", kNumber) + right("CAP", kNumber),
        Ink::kHeading}}};
  for (const auto& [id, job] : jobs) {
    Line& line = lines.emplace_back(Line{{left(id, kId) + right(std::to_string(job.processes), kNumber) +
                                          right(format_size(job.local_bytes), kNumber) +
                                          right(format_size(job.remote_bytes), kNumber) + " "}});
    if (job.cap_bytes == 0) {
      line.push_back({"no cap"});
      continue;
    }
    add_bar(line,
            {{job.cap_used_bytes, '#', Ink::kLocal},
             {minus(job.cap_bytes, job.cap_used_bytes), ' ', Ink::kPlain}},
            bar);
    line.push_back(
        {right(format_size(job.cap_used_bytes), kNumber) + right(format_size(job.cap_bytes), kNumber)});
  }
  lines.emplace_back();
  return lines;
}

struct NodeRow {
  NodeState state = NodeState::kIdle;  // The worst that anyone here has seen.
  std::uint64_t used_here_bytes = 0;
  const NodeAnswer* answer = nullptr;  // Null for a node that only the processes know of.
};

std::map<std::string, NodeRow> gather_nodes(const std::vector<ProcessRow>& processes,
                                            const std::vector<NodeAnswer>& answers) {
  std::map<std::string, NodeRow> nodes;
  for (const NodeAnswer& answer : answers) {
    nodes[to_string(answer.url)] = {
        .state = answer.stats.ok() ? state_of(*answer.stats) : NodeState::kUnreachable, .answer = &answer};
  }
  std::set<std::pair<std::string, std::string>> counted;  // Each process repeats its job's use of a node.
  for (const ProcessRow& process : processes) {
    for (const NodeUse& use : process.snapshot.nodes) {
      NodeRow& node = nodes[use.url];
      node.state = std::max(node.state, use.state);
      if (counted.emplace(process.snapshot.job_id, use.url).second) node.used_here_bytes += use.used_bytes;
    }
  }
  return nodes;
}

std::vector<Line> node_lines(const std::map<std::string, NodeRow>& nodes, std::size_t screen) {
  constexpr std::size_t kState = 11;
  constexpr std::size_t kNumber = 6;
  constexpr std::size_t kWide = 9;
  const std::size_t spare =
      std::max(minus(screen, kState + 2 * kNumber + 2 * kWide + 2), kMinNameAndBarColumns);
  const std::size_t bar = spare / 3;
  const std::size_t url_columns = spare - bar;
  std::vector<Line> lines = {
      {{left("NODE", url_columns + 1) + left("STATE", kState) + right("HERE", kNumber) + " " +
            left("MEMORY", bar) + right("USED", kNumber) + right("CAPACITY", kWide) + right("CLIENTS", kWide),
        Ink::kHeading}}};
  for (const auto& [url, node] : nodes) {
    Line& line = lines.emplace_back(
        Line{{left(url, url_columns) + " "},
             {left(name_of(node.state), kState), node.state > NodeState::kUp ? Ink::kTrouble : Ink::kPlain},
             {right(format_size(node.used_here_bytes), kNumber) + " "}});
    if (node.answer == nullptr || !node.answer->stats.ok()) continue;
    const NodeStats& stats = *node.answer->stats;
    add_bar(line,
            {{stats.used_bytes, '=', Ink::kRemote},
             {minus(stats.capacity_bytes, stats.used_bytes), ' ', Ink::kPlain}},
            bar);
    line.push_back({right(format_size(stats.used_bytes), kNumber) +
                    right(format_size(stats.capacity_bytes), kWide) +
                    right(std::to_string(stats.clients), kWide)});
  }
  return lines;
}

// Where there is no room for every node, the healthy ones give way.
void shorten(std::vector<Line>& nodes, std::size_t rows) {
  if (nodes.size() <= rows) return;
  std::stable_partition(nodes.begin() + 1, nodes.end(),
                        [](const Line& line) { return line[1].ink == Ink::kTrouble; });
  const std::size_t hidden = nodes.size() - minus(rows, 1);
  nodes.resize(rows);
  if (rows > 1) nodes.back() = {{format_text("and %zu more nodes", hidden)}};
}

Line title(const std::vector<ProcessRow>& processes) {
  const auto total = [&](std::uint64_t Snapshot::* field) {
    std::uint64_t bytes = 0;
    for (const ProcessRow& row : processes) bytes += row.snapshot.*field;
    return format_size(bytes);
  };
  return {{format_text("farheap top: %zu paging   ", processes.size())},
          {"#", Ink::kLocal},
          {" local " + total(&Snapshot::local_bytes) + "   "},
          {"=", Ink::kRemote},
          {" remote " + total(&Snapshot::remote_bytes) + "   "},
          {".", Ink::kUnmanaged},
          {" unmanaged " + total(&Snapshot::unmanaged_bytes)}};
}

double rank_of(const ProcessRow& row, Order order) {
  if (order == Order::kSize) return -static_cast<double>(row.snapshot.local_bytes + row.snapshot.far_bytes);
  if (order == Order::kFaults) return -row.rates.faults;
  return order == Order::kStall ? -row.rates.stalled : static_cast<double>(row.snapshot.pid);
}

}  // namespace

std::vector<Line> lay_out(std::vector<ProcessRow> processes, const std::vector<NodeAnswer>& answers,
                          TopView& view) {
  constexpr std::size_t kFixedRows = 3;  // The title, the heading and the keys.
  std::ranges::stable_sort(processes, {}, [&](const ProcessRow& row) { return rank_of(row, view.order); });
  const std::vector<Line> jobs = job_lines(processes, view.columns, minus(view.rows, kFixedRows) / 4);
  const std::size_t room = minus(view.rows, kFixedRows + jobs.size());
  const std::map<std::string, NodeRow> known = gather_nodes(processes, answers);
  std::vector<Line> nodes = known.empty() ? std::vector<Line>{} : node_lines(known, view.columns);
  shorten(nodes, std::max(room / 3, minus(room, processes.size() + 2)));

  const std::size_t shown = std::min(processes.size(), minus(room, nodes.empty() ? 0 : nodes.size() + 1));
  view.first_process = std::min(view.first_process, processes.size() - shown);
  const ProcessLayout layout{view.columns};
  std::vector<Line> lines = {title(processes), layout.heading()};
  for (const ProcessRow& row : std::span(processes).subspan(view.first_process, shown)) {
    lines.push_back(layout.line(row));
  }
  if (processes.empty())
    lines.push_back({{"No process is paging. One starts to when it has mapped half its limit."}});
  lines.emplace_back();
  lines.insert(lines.end(), jobs.begin(), jobs.end());
  lines.insert(lines.end(), nodes.begin(), nodes.end());

  std::string keys =
      format_text("q quit   s sort (by %s)", kOrderNames.at(static_cast<std::size_t>(view.order)));
  if (shown < processes.size()) {
    keys += format_text("   up/down scroll (%zu-%zu of %zu)", view.first_process + 1,
                        view.first_process + shown, processes.size());
  }
  lines.resize(room + jobs.size() + kFixedRows - 1);
  lines.push_back({{left(keys, view.columns), Ink::kHeading}});
  return lines;
}

}  // namespace farheap::cli
