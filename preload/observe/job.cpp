#include "preload/observe/job.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "core/settings/table.h"
#include "core/stats/advice.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

// In place, not by setenv: some shells define their own, and `main` may read its third argument instead.
void replace_variable(std::string_view name, const std::string& value) {
  const std::string prefix = std::string(name) + "=";
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(prefix)) continue;
    *entry = (new std::string(prefix + value))->data();  // The environment keeps it for good.
    return;
  }
}

}  // namespace

void anchor_paths(Settings& settings) {
  for (const SettingInfo& setting : all_settings()) {
    if (setting.path == nullptr) continue;
    std::string& path = settings.*setting.path;
    if (path.empty() || path.starts_with('/')) continue;
    std::array<char, PATH_MAX> directory{};
    if (getcwd(directory.data(), directory.size()) == nullptr) return;
    path = std::string(directory.data()) + "/" + path;
    replace_variable(setting.variable, path);
  }
}

void warn_if_mostly_unmanaged(const Settings& settings, std::uint64_t pageable_bytes) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  if (!could_be_mostly_unmanaged(usage.ru_maxrss * kKiB, settings.local_bytes)) return;

  const std::uint64_t anonymous = anonymous_bytes_in(read_proc_file("/proc/thread-self/status").value_or(""));
  const Snapshot snapshot{.pid = static_cast<std::uint64_t>(getpid()),
                          .command = program_invocation_short_name,
                          .local_limit_bytes = settings.local_bytes,
                          .footprint_peak_bytes = pageable_bytes,
                          .unmanaged_bytes = anonymous - std::min(anonymous, pageable_bytes)};
  if (const std::optional<std::string> warning = advise_on_unmanaged(snapshot)) {
    log_line("%s", warning->c_str());
  }
}

}  // namespace farheap
