#include "tools/cli/monitor/figures.h"

#include <algorithm>

#include "core/settings/quantities.h"
#include "core/settings/text.h"

namespace farheap::cli {
namespace {

constexpr Duration kMinInterval = std::chrono::milliseconds{10};
constexpr double kNsPerSecond = 1e9;

}  // namespace

Rates rates_between(const Snapshot& before, const Snapshot& after) {
  const bool continues =
      before.pid == after.pid && before.elapsed_ns < after.elapsed_ns && before.faults <= after.faults;
  const Snapshot start = continues ? before : Snapshot{};
  const auto growth = [&](std::uint64_t Snapshot::* field) {
    return static_cast<double>(after.*field - std::min(after.*field, start.*field));
  };
  const double interval_ns = std::max(growth(&Snapshot::elapsed_ns), 1.0);
  const double per_second = kNsPerSecond / interval_ns;
  const Distribution latency = after.fault_latency_ns.since(start.fault_latency_ns);

  Rates rates{
      .faults = growth(&Snapshot::faults) * per_second,
      .fetched_bytes = growth(&Snapshot::pages_fetched) * kPageBytes * per_second,
      .written_bytes = growth(&Snapshot::pages_written) * kPageBytes * per_second,
      .wire_bytes = (growth(&Snapshot::wire_read_bytes) + growth(&Snapshot::wire_written_bytes)) * per_second,
      .stalled = growth(&Snapshot::stall_ns) / interval_ns,
      .pager_cpu = growth(&Snapshot::pager_cpu_ns) / interval_ns,
      .p50 = Duration{latency.percentile(50)},
      .p99 = Duration{latency.percentile(99)}};
  if (const double prefetched = growth(&Snapshot::pages_prefetched); prefetched > 0) {
    rates.prefetch_accuracy = std::min(growth(&Snapshot::prefetch_hits) / prefetched, 1.0);
  }
  if (const double fetched = growth(&Snapshot::pages_fetched); fetched > 0)
    rates.tier_share = std::min(growth(&Snapshot::tier_hits) / fetched, 1.0);
  return rates;
}

void JobTotals::add(const Snapshot& process) {
  ++processes;
  local_bytes += process.local_bytes;
  remote_bytes += process.remote_bytes;
  if (process.cap_bytes == 0 || (cap_bytes != 0 && cap_bytes <= process.cap_bytes)) return;
  cap_bytes = process.cap_bytes;
  cap_used_bytes = process.cap_used_bytes;
}

Jobs jobs_of(const std::vector<Snapshot>& processes) {
  Jobs jobs;
  for (const Snapshot& process : processes) jobs[process.job_id].add(process);
  return jobs;
}

std::string format_count(double count) {
  if (count < 9999.5) return format_text("%.0f", count);
  const char* letter = "kMGTPE";
  for (count /= 1000; count >= 999.5 && letter[1] != '\0'; count /= 1000) ++letter;
  return format_text("%.*f%c", count < 9.95 ? 1 : 0, count, *letter);
}

std::string format_byte_rate(double bytes) {
  return format_size(static_cast<std::uint64_t>(std::min(bytes, static_cast<double>(kMaxSizeBytes))));
}

std::string format_share(std::optional<double> share) {
  return share ? format_text("%.0f%%", std::min(*share * 100, 9999.0)) : "-";
}

std::string format_latency(Duration latency) {
  return latency == Duration::zero() ? "-" : format_duration(latency);
}

std::string format_ratio(const Snapshot& snapshot) {
  if (snapshot.compressed_bytes == 0) return "-";
  const double ratio = static_cast<double>(snapshot.pages_compressed) * kPageBytes /
                       static_cast<double>(snapshot.compressed_bytes);
  return format_text("%.1f", std::min(ratio, 999.9));
}

Result<Duration> interval_from(const Arguments& arguments, Duration otherwise) {
  if (!arguments.has("every")) return otherwise;
  const std::string text = arguments.value("every");
  Result<Duration> interval = parse_duration(text);
  if (!interval.ok()) return Status{Error::kInvalid, "--every: " + interval.status().message()};
  if (*interval >= kMinInterval) return interval;
  return Status{Error::kInvalid, "--every: " + in_quotes(text) + " is too short; the least is " +
                                     format_duration(kMinInterval)};
}

}  // namespace farheap::cli
