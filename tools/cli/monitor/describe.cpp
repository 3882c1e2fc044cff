#include "tools/cli/monitor/describe.h"

#include <cinttypes>
#include <cmath>

#include "core/settings/quantities.h"
#include "core/stats/plain_text.h"

namespace farheap::cli {
namespace {

constexpr double kCurveBarColumns = 30;

std::string pages(std::uint64_t count) {
  return format_count(static_cast<double>(count)) + " pages (" + format_size(count * kPageBytes) + ")";
}

std::string describe_memory(const Snapshot& snapshot) {
  std::string local = format_size(snapshot.local_bytes) + " of " + format_size(snapshot.local_limit_bytes) +
                      ", peak " + format_size(snapshot.local_peak_bytes);
  if (snapshot.job_limit_bytes != 0) local += "; the job shares " + format_size(snapshot.job_limit_bytes);
  std::string remote =
      format_size(snapshot.remote_bytes) + ", peak " + format_size(snapshot.remote_peak_bytes);
  if (snapshot.spilled_bytes != 0) remote += "; " + format_size(snapshot.spilled_bytes) + " spilled";
  if (snapshot.degraded_bytes != 0)
    remote += "; " + format_size(snapshot.degraded_bytes) + " short of copies";
  std::string text = labelled("local", local) + labelled("remote", remote) +
                     labelled("unmanaged", format_size(snapshot.unmanaged_bytes));
  if (!snapshot.job_id.empty()) text += labelled("job", printable(snapshot.job_id));
  if (snapshot.cap_bytes != 0) {
    text += labelled("cgroup", "uses " + format_size(snapshot.cap_used_bytes) + " of its cap of " +
                                   format_size(snapshot.cap_bytes));
  }
  return text;
}

}  // namespace

std::string labelled(const std::string& label, const std::string& text) {
  return format_text("  %-11s%s\n", label.c_str(), text.c_str());
}

std::string describe_traffic(const Snapshot& snapshot, const Rates& whole_life) {
  std::string faults = format_count(static_cast<double>(snapshot.faults)) + ", of which " +
                       format_count(static_cast<double>(snapshot.major_faults)) + " waited for a read";
  if (whole_life.p50 != Duration::zero()) {
    faults += "; p50 " + format_latency(whole_life.p50) + ", p99 " + format_latency(whole_life.p99);
  }
  std::string fetched = pages(snapshot.pages_fetched);
  if (whole_life.prefetch_accuracy) {
    fetched += "; " + format_count(static_cast<double>(snapshot.pages_prefetched)) + " prefetched, " +
               format_share(whole_life.prefetch_accuracy) + " of them used";
  }
  std::string text =
      labelled("faults", faults) + labelled("fetched", fetched) +
      labelled("evicted", pages(snapshot.pages_evicted) + "; " + pages(snapshot.pages_written) + " written") +
      labelled("time", format_duration(Duration{snapshot.stall_ns}) + " stalled (" +
                           format_share(whole_life.stalled) + ") and " +
                           format_duration(Duration{snapshot.pager_cpu_ns}) + " of pager CPU in " +
                           format_duration(Duration{snapshot.elapsed_ns}));
  if (snapshot.pages_compressed != 0) {
    text += labelled("tier", format_size(snapshot.tier_bytes) + ", peak " +
                                 format_size(snapshot.tier_peak_bytes) + "; pages compress " +
                                 format_ratio(snapshot) + " times; " + format_share(whole_life.tier_share) +
                                 " of those fetched were there");
  }
  if (snapshot.wire_read_bytes + snapshot.wire_written_bytes != 0) {
    text += labelled("wire", "the job read " + format_size(snapshot.wire_read_bytes) + " and wrote " +
                                 format_size(snapshot.wire_written_bytes));
  }
  if (snapshot.reconnections + snapshot.checksum_failures != 0) {
    text += labelled("trouble", format_text("%" PRIu64 " reconnections, %" PRIu64 " bad copies of pages",
                                            snapshot.reconnections, snapshot.checksum_failures));
  }
  return text;
}

std::string describe_curve(const std::vector<MissPoint>& curve) {
  if (curve.empty() || curve.front().pages_fetched == 0) return "";
  std::string text = "\n    limit  fetched  (estimated from the second line on)\n";
  for (const MissPoint& point : curve) {
    const double share =
        static_cast<double>(point.pages_fetched) / static_cast<double>(curve.front().pages_fetched);
    const std::string bar(static_cast<std::size_t>(std::ceil(std::min(share, 1.0) * kCurveBarColumns)), '#');
    text += format_text("  %7s  %7s%s%s\n", format_size(point.limit_bytes).c_str(),
                        format_size(point.pages_fetched * kPageBytes).c_str(), bar.empty() ? "" : "  ",
                        bar.c_str());
  }
  return text;
}

std::string describe_process(const Snapshot& snapshot) {
  std::string text =
      format_text("%s (pid %" PRIu64 ")\n", printable(snapshot.command).c_str(), snapshot.pid) +
      describe_memory(snapshot);
  if (!snapshot.has_pager)
    return text + labelled("pager", "none; one starts when the process or its job maps half its limit");
  text += describe_traffic(snapshot, rates_between({}, snapshot));
  for (const NodeUse& node : snapshot.nodes) {
    text += labelled("node",
                     printable(node.url) + ": " + name_of(node.state) + ", " + format_size(node.used_bytes));
  }
  return text + describe_curve(miss_curve(snapshot));
}

std::string describe_node(const NodeUrl& url, const NodeStats& stats) {
  std::string used =
      format_size(stats.used_bytes) + " of " + format_size(stats.capacity_bytes) +
      format_text(", in %" PRIu64 " slabs and %" PRIu64 " regions", stats.slabs, stats.regions);
  std::string clients = std::to_string(stats.clients);
  if (stats.held_clients != 0)
    clients += format_text(", of which %" PRIu64 " are cut off", stats.held_clients);
  if (stats.quota_bytes != 0) clients += "; each may take " + format_size(stats.quota_bytes);
  return printable(to_string(url) + " (farheap " + stats.version + " on " + stats.host + ")") + "\n" +
         labelled("state", name_of(state_of(stats))) + labelled("used", used) + labelled("clients", clients) +
         labelled("over tcp",
                  format_size(stats.bytes_read) + " read, " + format_size(stats.bytes_written) + " written") +
         labelled("refusals", std::to_string(stats.refusals));
}

}  // namespace farheap::cli
