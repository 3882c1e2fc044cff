#include "core/stats/snapshot.h"

#include <algorithm>

#include "core/stats/json_writer.h"
#include "core/stats/miss_curve.h"

namespace farheap {
namespace {

using enum SnapshotField::Kind;

constexpr auto kFields = std::to_array<SnapshotField>({
    {"local_limit_bytes", kLevel, &Snapshot::local_limit_bytes, "The limit on local memory now in force"},
    {"job_limit_bytes", kLevel, &Snapshot::job_limit_bytes, "The budget of the whole job; 0 for none"},
    {"cap_bytes", kLevel, &Snapshot::cap_bytes, "The memory limit of the job's cgroup; 0 for none"},
    {"cap_used_bytes", kLevel, &Snapshot::cap_used_bytes,
     "What that cgroup uses, less cache that can be dropped"},
    {"local_bytes", kLevel, &Snapshot::local_bytes, "Paged memory on this host, with buffers and tables"},
    {"local_peak_bytes", kLevel, &Snapshot::local_peak_bytes, "The most local memory at any time"},
    {"table_bytes", kLevel, &Snapshot::table_bytes, "The part of local memory that is page tables"},
    {"tier_bytes", kLevel, &Snapshot::tier_bytes, "The part of local memory that is the compressed tier"},
    {"tier_peak_bytes", kLevel, &Snapshot::tier_peak_bytes, "The most of that at any time"},
    {"far_bytes", kLevel, &Snapshot::far_bytes, "Paged memory that is only on nodes, on disk or compressed"},
    {"footprint_peak_bytes", kLevel, &Snapshot::footprint_peak_bytes,
     "The most local and far memory together"},
    {"remote_bytes", kLevel, &Snapshot::remote_bytes, "Pages stored on nodes, each counted once"},
    {"remote_peak_bytes", kLevel, &Snapshot::remote_peak_bytes, "The most remote memory at any time"},
    {"spilled_bytes", kLevel, &Snapshot::spilled_bytes, "Pages in the spill directory"},
    {"degraded_bytes", kLevel, &Snapshot::degraded_bytes,
     "The job's remote memory with fewer copies than asked for"},
    {"unmanaged_bytes", kLevel, &Snapshot::unmanaged_bytes, "Anonymous memory that farheap cannot page"},
    {"faults", kTotal, &Snapshot::faults, "Faults on absent pages"},
    {"major_faults", kTotal, &Snapshot::major_faults, "Faults that waited for a read"},
    {"pages_fetched", kTotal, &Snapshot::pages_fetched, "Far pages brought back, prefetched ones included"},
    {"pages_prefetched", kTotal, &Snapshot::pages_prefetched, "Pages read before the program asked for them"},
    {"prefetch_hits", kTotal, &Snapshot::prefetch_hits, "Prefetched pages estimated to have been used"},
    {"tier_hits", kTotal, &Snapshot::tier_hits, "Fetched pages that came from the compressed tier"},
    {"pages_evicted", kTotal, &Snapshot::pages_evicted, "Pages taken out of local memory"},
    {"pages_written", kTotal, &Snapshot::pages_written, "Evicted pages that had to be stored"},
    {"eviction_batches", kTotal, &Snapshot::eviction_batches, "Batches in which pages were evicted"},
    {"pages_compressed", kTotal, &Snapshot::pages_compressed, "Pages that the job has compressed"},
    {"compressed_bytes", kTotal, &Snapshot::compressed_bytes, "What those came to"},
    {"wire_read_bytes", kTotal, &Snapshot::wire_read_bytes, "What the job has read from nodes"},
    {"wire_written_bytes", kTotal, &Snapshot::wire_written_bytes,
     "What it has written to them, copies included"},
    {"doorbells", kTotal, &Snapshot::doorbells, "Batches of instructions that the job posted to nodes"},
    {"write_doorbells", kTotal, &Snapshot::write_doorbells, "Posted batches that wrote pages"},
    {"notifications", kTotal, &Snapshot::notifications, "Notices of completion from nodes to the job"},
    {"pager_wakeups", kTotal, &Snapshot::pager_wakeups, "Times that the job's agent was woken"},
    {"pager_threads", kLevel, &Snapshot::pager_threads, "The job's pager threads"},
    {"workers", kLevel, &Snapshot::workers,
     "The job's pager threads, and the workers that they have started"},
    {"checksum_failures", kTotal, &Snapshot::checksum_failures,
     "Copies of the job's pages that came back wrong"},
    {"reconnections", kTotal, &Snapshot::reconnections, "The job's sessions resumed after a break"},
    {"stall_seconds", kTotal, &Snapshot::stall_ns,
     "Time that faults waited for the pager, summed over threads"},
    {"pager_cpu_seconds", kTotal, &Snapshot::pager_cpu_ns,
     "Processor time of its helper, and its share of the agent's"},
    {"elapsed_seconds", kTotal, &Snapshot::elapsed_ns, "Time since the pager started"},
});

template <std::size_t kBytes>
std::string text_in(const std::array<char, kBytes>& characters) {
  return {characters.begin(), std::ranges::find(characters, '\0')};
}

void copy_paging(const PagingCounters& paging, Snapshot& snapshot) {
  snapshot.evicts_by_move = paging.evicts_by_move.get() != 0;
  snapshot.local_limit_bytes = paging.local_limit_bytes.get();
  snapshot.local_bytes = paging.local_bytes.get();
  snapshot.local_peak_bytes = paging.local_peak_bytes.get();
  snapshot.table_bytes = paging.table_bytes.get();
  snapshot.tier_bytes = paging.tier_bytes.get();
  snapshot.tier_peak_bytes = paging.tier_peak_bytes.get();
  snapshot.tier_hits = paging.tier_hits.get();
  snapshot.far_bytes = paging.far_bytes.get();
  snapshot.remote_bytes = paging.remote_bytes.get();
  snapshot.remote_peak_bytes = paging.remote_peak_bytes.get();
  snapshot.spilled_bytes = paging.spilled_bytes.get();
  snapshot.faults = paging.faults.get();
  snapshot.major_faults = paging.major_faults.get();
  snapshot.pages_fetched = paging.pages_fetched.get();
  snapshot.pages_prefetched = paging.pages_prefetched.get();
  snapshot.prefetch_hits = paging.prefetch_hits.get();
  snapshot.pages_evicted = paging.pages_evicted.get();
  snapshot.pages_written = paging.pages_written.get();
  snapshot.eviction_batches = paging.eviction_batches.get();
  snapshot.stall_ns = paging.stall_ns.get();
  snapshot.fault_latency_ns = Distribution::of(paging.fault_latency_ns);
  snapshot.refault_distance_pages = Distribution::of(paging.refault_distance_pages);
}

void add_remote(const RemoteCounters& remote, Snapshot& snapshot) {
  snapshot.degraded_bytes += remote.degraded_bytes.get();
  snapshot.checksum_failures += remote.checksum_failures.get();
  snapshot.reconnections += remote.reconnections.get();
  snapshot.pages_compressed += remote.pages_compressed.get();
  snapshot.compressed_bytes += remote.compressed_bytes.get();
  snapshot.wire_read_bytes += remote.wire_read_bytes.get();
  snapshot.wire_written_bytes += remote.wire_written_bytes.get();
  snapshot.doorbells += remote.doorbells.get();
  snapshot.write_doorbells += remote.write_doorbells.get();
  snapshot.notifications += remote.notifications.get();
  snapshot.pager_wakeups += remote.pager_wakeups.get();
  const std::size_t count = std::min<std::size_t>(remote.node_count.get(), remote.nodes.size());
  for (const NodeCounters& node : std::span(remote.nodes).first(count)) {
    const std::string url = text_in(node.url);
    auto use = std::ranges::find(snapshot.nodes, url, &NodeUse::url);
    if (use - snapshot.nodes.begin() == RemoteCounters::kMaxNodes) continue;
    if (use == snapshot.nodes.end()) use = snapshot.nodes.insert(use, {url});
    use->state = std::max(use->state, static_cast<NodeState>(node.state.get()));
    use->used_bytes += node.used_bytes.get();
  }
}

std::string latency_json(const Distribution& nanoseconds) {
  constexpr std::uint64_t kBillionthsPerNanosecond = 1'000'000;
  return JsonObject{}
      .json("p50", format_billionths(nanoseconds.percentile(50) * kBillionthsPerNanosecond))
      .json("p99", format_billionths(nanoseconds.percentile(99) * kBillionthsPerNanosecond))
      .finish();
}

std::string node_json(const NodeUse& node) {
  return JsonObject{}
      .text("url", node.url)
      .text("state", name_of(node.state))
      .count("used_bytes", node.used_bytes)
      .finish();
}

}  // namespace

std::string SnapshotField::format(const Snapshot& snapshot) const {
  return name.ends_with("_seconds") ? format_billionths(snapshot.*value) : std::to_string(snapshot.*value);
}

std::span<const SnapshotField> snapshot_fields() { return kFields; }

Snapshot take_snapshot(const PublishedStats& published, const PublishedJob& job, std::uint64_t pid,
                       std::uint64_t anonymous_bytes, Instant now) {
  Snapshot snapshot{
      .pid = pid, .command = text_in(published.command), .job_id = text_in(job.id), .has_pager = true};
  copy_paging(published.paging, snapshot);
  snapshot.pager_threads = std::clamp<std::uint64_t>(job.thread_count.get(), 1, job.threads.size());
  for (const RemoteCounters& remote : std::span{job.threads}.first(snapshot.pager_threads)) {
    add_remote(remote, snapshot);
    snapshot.workers += 1 + remote.workers.get();
  }
  if (snapshot.local_limit_bytes == 0) snapshot.local_limit_bytes = published.own_limit_bytes.get();
  snapshot.job_limit_bytes = job.limit_bytes;
  snapshot.cap_bytes = job.cap_bytes.get();
  snapshot.cap_used_bytes = job.cap_used_bytes.get();
  snapshot.most_local_bytes = job.most_local_bytes.get();
  const std::uint64_t own_bytes = snapshot.local_bytes - std::min(snapshot.local_bytes, snapshot.tier_bytes);
  snapshot.footprint_peak_bytes = std::max(
      {published.footprint_peak_bytes.get(), snapshot.local_peak_bytes, own_bytes + snapshot.far_bytes});
  snapshot.unmanaged_bytes = anonymous_bytes - std::min(anonymous_bytes, own_bytes);
  snapshot.pager_cpu_ns = published.pager_cpu_ns.get();
  const std::int64_t now_ns = now.time_since_epoch().count();
  snapshot.elapsed_ns = now_ns - std::clamp<std::int64_t>(published.started_ns, 0, now_ns);
  return snapshot;
}

std::string to_json(const Snapshot& snapshot) {
  JsonObject json;
  json.count("version", kReportVersion).count("pid", snapshot.pid).text("command", snapshot.command);
  json.text("job", snapshot.job_id).flag("has_pager", snapshot.has_pager);
  json.text("eviction", !snapshot.has_pager ? "none" : snapshot.evicts_by_move ? "move" : "protect");
  for (const SnapshotField& field : kFields) json.json(field.name, field.format(snapshot));
  json.json("fault_latency_us", latency_json(snapshot.fault_latency_ns));

  std::vector<std::string> nodes(snapshot.nodes.size());
  std::ranges::transform(snapshot.nodes, nodes.begin(), node_json);
  std::vector<std::string> curve;
  for (const MissPoint& point : miss_curve(snapshot)) {
    curve.push_back(JsonObject{}
                        .count("local_limit_bytes", point.limit_bytes)
                        .count("pages_fetched", point.pages_fetched)
                        .finish());
  }
  return json.json("nodes", json_array(nodes)).json("miss_curve", json_array(curve)).finish();
}

const char* name_of(NodeState state) {
  switch (state) {
    case NodeState::kIdle: return "idle";
    case NodeState::kUp: return "up";
    case NodeState::kFull: return "full";
    case NodeState::kDraining: return "draining";
    case NodeState::kUnreachable: return "unreachable";
    case NodeState::kLost: return "lost";
  }
  return "unknown";
}

}  // namespace farheap
