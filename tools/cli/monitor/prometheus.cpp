#include "tools/cli/monitor/prometheus.h"

#include <numeric>

#include "core/stats/json_writer.h"
#include "core/stats/plain_text.h"
#include "tools/cli/monitor/figures.h"

namespace farheap::cli {
namespace {

// Latency buckets end at each power of four, in nanoseconds: from 4 microseconds to 4 seconds.
constexpr std::uint64_t kFirstBoundNs = std::uint64_t{1} << 12;
constexpr std::uint64_t kLastBoundNs = std::uint64_t{1} << 32;

std::string label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

std::string labels_of(const Snapshot& process) {
  return label("pid", std::to_string(process.pid)) + "," + label("command", process.command);
}

// The samples of one metric must stand together, under one description.
class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view meaning) {
    name_ = "farheap_" + std::string(name) + (type == "counter" ? "_total" : "");
    text_.append("# HELP " + name_ + " ").append(meaning).append("\n# TYPE " + name_ + " ").append(type) +=
        '\n';
  }
  void sample(const std::string& labels, const std::string& value, const char* suffix = "") {
    text_ += name_ + suffix + (labels.empty() ? "" : "{" + labels + "}") + " " + value + "\n";
  }
  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_latency(Exposition& out, const Snapshot& process) {
  const auto& counts = process.fault_latency_ns.counts;
  const std::string labels = labels_of(process);
  for (std::uint64_t bound = kFirstBoundNs; bound <= kLastBoundNs; bound *= 4) {
    const std::uint64_t below =
        std::accumulate(counts.begin(), counts.begin() + Histogram::bucket_of(bound), std::uint64_t{0});
    out.sample(labels + "," + label("le", format_billionths(bound)), std::to_string(below), "_bucket");
  }
  const std::string total = std::to_string(process.fault_latency_ns.total());
  out.sample(labels + "," + label("le", "+Inf"), total, "_bucket");
  out.sample(labels, format_billionths(process.stall_ns), "_sum");
  out.sample(labels, total, "_count");
}

void add_processes(Exposition& out, const std::vector<Snapshot>& processes) {
  for (const SnapshotField& field : snapshot_fields()) {
    out.begin(field.name, field.kind == SnapshotField::Kind::kTotal ? "counter" : "gauge", field.meaning);
    for (const Snapshot& process : processes) out.sample(labels_of(process), field.format(process));
  }
  out.begin("fault_latency_seconds", "histogram", "Time that each fault waited for the pager");
  for (const Snapshot& process : processes) add_latency(out, process);
  out.begin("process_node_used_bytes", "gauge",
            "What a process's job keeps on a node, and the node's state as it sees it");
  for (const Snapshot& process : processes) {
    for (const NodeUse& node : process.nodes) {
      out.sample(
          labels_of(process) + "," + label("url", node.url) + "," + label("state", name_of(node.state)),
          std::to_string(node.used_bytes));
    }
  }
}

// The label is not "job", which Prometheus keeps for itself.
void add_jobs(Exposition& out, const std::vector<Snapshot>& processes) {
  out.begin("process_info", "gauge", "The job that a process belongs to");
  for (const Snapshot& process : processes)
    out.sample(labels_of(process) + "," + label("job_id", process.job_id), "1");
  const Jobs jobs = jobs_of(processes);
  const auto add = [&](std::string_view name, std::uint64_t JobTotals::* field, std::string_view meaning) {
    out.begin(name, "gauge", meaning);
    for (const auto& [id, job] : jobs) out.sample(label("job_id", id), std::to_string(job.*field));
  };
  add("job_processes", &JobTotals::processes, "A job's processes that have a pager");
  add("job_local_bytes", &JobTotals::local_bytes, "Their local memory together");
  add("job_remote_bytes", &JobTotals::remote_bytes, "Their remote memory together");
  add("job_cap_bytes", &JobTotals::cap_bytes, "The memory limit of a job's cgroup; 0 for none");
  add("job_cap_used_bytes", &JobTotals::cap_used_bytes,
      "What that cgroup uses, less cache that can be dropped");
}

void add_nodes(Exposition& out, const std::vector<NodeAnswer>& nodes) {
  out.begin("node_up", "gauge", "Whether the node answered");
  for (const NodeAnswer& node : nodes)
    out.sample(label("url", to_string(node.url)), node.stats.ok() ? "1" : "0");
  for (const NodeField& field : node_fields()) {
    out.begin("node_" + std::string(field.name), field.is_total ? "counter" : "gauge", field.meaning);
    for (const NodeAnswer& node : nodes) {
      if (node.stats.ok())
        out.sample(label("url", to_string(node.url)), std::to_string((*node.stats).*field.value));
    }
  }
}

}  // namespace

std::string to_prometheus(const std::vector<Snapshot>& processes, const std::vector<NodeAnswer>& nodes) {
  Exposition out;
  out.begin("processes", "gauge", "Processes that have a pager");
  out.sample("", std::to_string(processes.size()));
  if (!processes.empty()) {
    add_processes(out, processes);
    add_jobs(out, processes);
  }
  if (!nodes.empty()) add_nodes(out, nodes);
  return out.text();
}

}  // namespace farheap::cli
