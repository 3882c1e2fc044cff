#include "preload/agent/stats/observer.h"

#include <poll.h>

#include <algorithm>

#include "core/stats/plain_text.h"
#include "preload/protocol/shared_block.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

constexpr std::int64_t kGrowthBytes = kMiB;
static_assert(sizeof(PublishedStats) <= area::kStatisticsPages * kPageBytes);

std::uint64_t excess(std::uint64_t bytes, std::uint64_t over) { return bytes - std::min(bytes, over); }

}  // namespace

Observer::Observer(JobContext& job, SharedFile statistics, const std::string& command, const Observer* parent)
    : job_(job), statistics_(std::move(statistics)) {
  PublishedStats& published = *new (statistics_.mapping.data()) PublishedStats;
  command.copy(published.command.data(), published.command.size() - 1);
  published.started_ns = job.now().time_since_epoch().count();
  published.version.store(PublishedStats::kVersion, std::memory_order_release);
  if (parent == nullptr) return;
  last_errors_ = parent->last_errors_;
  least_unmanaged_bytes_ = parent->least_unmanaged_bytes_;
  warned_of_thrashing_ = parent->warned_of_thrashing_;
  warned_of_unmanaged_ = parent->warned_of_unmanaged_;
}

void Observer::begin(const ProcessView& view, Destination log, Destination report) {
  view_ = &view;
  report_ = std::move(report);
  voice_ = std::make_shared<const Voice>(
      Voice{std::move(log), Descriptor{dup(view.directory())}, Descriptor{dup(view.pidfd())}});
}

void Observer::say(const std::string& message) const {
  const std::string line = "farheap: " + printable(message) + "\n";
  if (voice_ != nullptr && !job_.commons.messenger.say(*voice_, line) && last_errors_.file != nullptr &&
      wait_for(view_->pidfd(), POLLIN, Instant{}))
    job_.commons.messenger.post(last_errors_, line);
}

void Observer::update() {
  const PagingCounters& paging = stats().paging;
  stats().footprint_peak_bytes.raise_to(paging.local_bytes.get() - paging.tier_bytes.get() +
                                        paging.far_bytes.get());
  stats().pager_cpu_ns.raise_to(agent_cpu_ns_ + view_->helper_cpu_ns());
}

bool Observer::has_more_unmanaged(std::string_view status) {
  const std::optional<std::uint64_t> anonymous = proc_field(status, "RssAnon:");
  const auto unmanaged =
      static_cast<std::int64_t>(anonymous.value_or(0) - stats().paging.resident_bytes.get());
  const bool has_grown = anonymous && unmanaged >= least_unmanaged_bytes_ + kGrowthBytes;
  if (anonymous) least_unmanaged_bytes_ = has_grown ? unmanaged : std::min(least_unmanaged_bytes_, unmanaged);
  return has_grown;
}

Snapshot Observer::snapshot() {
  const std::string status = view_->read_status();
  Snapshot taken =
      take_snapshot(stats(), job_.commons.published(), view_->pid(), anonymous_bytes_in(status), job_.now());
  if (const std::optional<std::uint64_t> shared = proc_field(status, "RssShmem:")) {
    unmanaged_bytes_ = taken.unmanaged_bytes;
    unpageable_.shared_bytes = std::min(*shared, unmanaged_bytes_);
    unpageable_.other_bytes = excess(unmanaged_bytes_, *shared);
    // What is locked but was never touched takes no memory.
    const std::uint64_t held =
        proc_field(status, "VmLck:").value_or(0) + proc_field(status, "VmPin:").value_or(0);
    unpageable_.locked_bytes = std::min(held, stats().paging.resident_bytes.get());
  }
  taken.unmanaged_bytes = unmanaged_bytes_;
  return taken;
}

void Observer::advise() {
  const Snapshot now = snapshot();
  const auto warn_once = [this](bool& warned, const std::optional<std::string>& warning) {
    if (warning && !std::exchange(warned, true)) say(*warning);
  };
  if (!warned_of_thrashing_) warn_once(warned_of_thrashing_, thrash_.observe(now));
  warn_once(warned_of_unmanaged_, advise_on_unmanaged(now, unpageable_));
}

void Observer::write_report() {
  if (report_.file == nullptr) return;
  job_.share_out_cpu_time();
  update();
  job_.commons.messenger.post(report_, to_json(snapshot()) + '\n');
}

}  // namespace farheap
