#include "tools/cli/run/preflight.h"

#include <sys/stat.h>

#include <algorithm>

#include "core/settings/text.h"
#include "tools/cli/monitor/nodes.h"
#include "tools/cli/monitor/path_probe.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

// Zero, or the errno that writing would give.
int error_in_writing(const std::string& path, bool wants_directory) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode) != wants_directory) return wants_directory ? ENOTDIR : EISDIR;
    return access(path.c_str(), wants_directory ? W_OK | X_OK : W_OK) == 0 ? 0 : errno;
  }
  if (errno != ENOENT || wants_directory) return errno;
  const std::string directory = path.substr(0, path.rfind('/') + 1) + ".";
  return access(directory.c_str(), W_OK | X_OK) == 0 ? 0 : errno;
}

Status check_writable(const char* variable, const std::string& path, bool wants_directory) {
  const int error = path.empty() ? 0 : error_in_writing(path, wants_directory);
  if (error == 0) return {};
  return {Error::kInvalid, format_text("%s: cannot write to %s: %s; name a %s that you can write to",
                                       variable, in_quotes(path).c_str(), describe_errno(error),
                                       wants_directory ? "directory" : "file")};
}

}  // namespace

Status check_files(const Settings& settings) {
  for (const Status& status : {check_writable("FARHEAP_REPORT", settings.report_file, false),
                               check_writable("FARHEAP_LOG", settings.log_file, false),
                               check_writable("FARHEAP_SPILL", settings.spill_directory, true)}) {
    if (!status.ok()) return status;
  }
  return {};
}

Status check_nodes(const Settings& settings) {
  const Result<SessionOptions> options = observer_options(settings);
  if (!options.ok()) return options.status();
  const Duration patience = std::clamp<Duration>(settings.timeout, std::chrono::seconds{1}, kNodePatience);
  for (const NodeAnswer& answer : ask_nodes(settings.remote, *options, patience)) {
    if (!answer.stats.ok()) return answer.stats.status();
    if (answer.url.scheme != Scheme::kRdma) continue;
    if (Status status = check_path(answer.url, *options).status(); !status.ok()) return status;
  }
  return {};
}

}  // namespace farheap::cli
