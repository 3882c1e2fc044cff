#include "preload/observe/stats_page.h"

#include <fcntl.h>

#include <new>

#include "core/settings/table.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

Result<SharedFile> shared_or_private_memory() {
  Result<SharedFile> shared = SharedFile::create(kStatsFileName, sizeof(PublishedStats));
  if (shared.ok()) return shared;
  log_line("%s; `farheap stat` will not find this process", shared.status().message().c_str());
  Result<Mapping> mapping = Mapping::anonymous(sizeof(PublishedStats));
  if (!mapping.ok()) return mapping.status();
  return SharedFile{.mapping = std::move(*mapping)};
}

}  // namespace

Result<StatsPage> StatsPage::create(const Settings& settings, const std::string& command) {
  StatsPage page;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return system_failure("create a pipe");
  page.pipe_out_.reset(ends[0]);
  page.pipe_in_.reset(ends[1]);
  Result<SharedFile> shared = shared_or_private_memory();
  if (!shared.ok()) return shared.status();
  page.shared_ = std::move(*shared);

  PublishedStats& stats = *new (page.shared_.mapping.data()) PublishedStats;
  command.copy(stats.command.data(), stats.command.size() - 1);
  settings.job_id.copy(stats.job_id.data(), stats.job_id.size() - 1);
  stats.started_ns = monotonic_now().time_since_epoch().count();
  stats.job_limit_bytes = settings.job_local_bytes;
  stats.limit_pipe = page.pipe_in_.get();
  stats.own_limit_bytes.set(settings.local_bytes);
  stats.version.store(PublishedStats::kVersion, std::memory_order_release);
  return page;
}

std::optional<std::uint64_t> StatsPage::take_limit() {
  std::optional<std::uint64_t> latest;
  for (std::uint64_t bytes = 0; read(pipe_out_.get(), &bytes, sizeof bytes) == sizeof bytes;) {
    if (bytes >= kMinLocalBytes && bytes <= kMaxSizeBytes) latest = bytes;
  }
  return latest;
}

void StatsPage::forget() {
  shared_.file.release();
  pipe_out_.release();
  pipe_in_.release();
}

}  // namespace farheap
