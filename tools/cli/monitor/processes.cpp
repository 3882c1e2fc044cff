#include "tools/cli/monitor/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "core/settings/parse.h"
#include "core/settings/text.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

std::string directory_of(pid_t pid) { return "/proc/" + std::to_string(pid); }

// The entries of a directory that are numbers, in ascending order.
std::vector<int> numbers_in(const std::string& path) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory{opendir(path.c_str()), closedir};
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    if (const auto number = parse_number(entry->d_name)) numbers.push_back(static_cast<int>(*number));
  }
  std::ranges::sort(numbers);
  return numbers;
}

// What a descriptor's link leads to is opened only once it is known to be what we expect: the process may
// be another user's, and we may be root.
Descriptor open_link(int directory, const std::string& link, mode_t type, int flags) {
  const Descriptor target{openat(directory, link.c_str(), O_PATH | O_CLOEXEC)};
  const std::string own_link = "/proc/thread-self/fd/" + std::to_string(target.get());
  std::array<char, PATH_MAX> name{};
  struct stat status{};
  if (readlink(own_link.c_str(), name.data(), name.size() - 1) < 0 ||
      !std::string_view(name.data())
           .starts_with(type == S_IFIFO ? "pipe:" : std::string("/memfd:") + kStatsFileName) ||
      fstat(target.get(), &status) != 0 || (status.st_mode & S_IFMT) != type) {
    return {};
  }
  return Descriptor{open(own_link.c_str(), flags | O_CLOEXEC | O_NONBLOCK)};
}

Descriptor find_stats_file(const std::string& thread) {
  for (const int number : numbers_in(thread + "/fd")) {
    Descriptor file = open_link(AT_FDCWD, thread + "/fd/" + std::to_string(number), S_IFREG, O_RDONLY);
    if (file.valid()) return file;
  }
  return {};
}

Result<Mapping> map_stats(int file, pid_t pid) {
  // Only a file that cannot shrink is safe to map.
  const int seals = fcntl(file, F_GET_SEALS);
  std::uint64_t version = 0;
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || pread(file, &version, sizeof version, 0) <= 0 ||
      version == 0) {
    return Status{Error::kNotFound, format_text("process %d is still starting its pager", pid)};
  }
  if (version != PublishedStats::kVersion || lseek(file, 0, SEEK_END) != sizeof(PublishedStats)) {
    return Status{Error::kVersion,
                  format_text("process %d runs another version of farheap; use that version's command", pid)};
  }
  Mapping mapping = Mapping::of_file(file, 0, sizeof(PublishedStats), /*writable=*/false);
  if (!mapping.valid()) return system_failure("map statistics");
  return mapping;
}

Status check_access(pid_t pid) {
  if (access(directory_of(pid).c_str(), F_OK) != 0) {
    return {Error::kNotFound,
            format_text("there is no process %d; `farheap stat` lists those that page", pid)};
  }
  std::array<char, 1> unused{};
  if (readlink((directory_of(pid) + "/exe").c_str(), unused.data(), unused.size()) < 0 && errno == EACCES) {
    return {Error::kDenied,
            format_text("only its owner and root may look at process %d; try with sudo", pid)};
  }
  return {};
}

// The library maps all that it could page with MAP_NORESERVE, which shows as the flag "nr".
std::uint64_t pageable_resident_bytes(std::string_view smaps) {
  std::uint64_t total = 0;
  std::uint64_t anonymous = 0;
  for (const std::string_view line : split(smaps, '\n')) {
    if (line.starts_with("Anonymous:")) anonymous = proc_field(line, "Anonymous:").value_or(0);
    if (line.starts_with("VmFlags:") && line.find(" nr") != std::string_view::npos) total += anonymous;
  }
  return total;
}

Result<Snapshot> snapshot_without_pager(pid_t pid) {
  const std::string directory = directory_of(pid);
  const std::string smaps = read_proc_file(directory + "/smaps").value_or("");
  if (smaps.find("/libfarheap.so") == std::string::npos) {
    return Status{
        Error::kNotFound,
        format_text("process %d is not running under farheap; `farheap stat` lists those that page", pid)};
  }
  const std::string variables = read_proc_file(directory + "/environ").value_or("");
  std::vector<const char*> environment;
  for (const std::string_view variable : split(variables, '\0')) environment.push_back(variable.data());
  environment.push_back(nullptr);
  const Result<Settings> settings = parse_settings(environment.data(), host_memory_bytes_of(directory));

  const std::uint64_t anonymous = anonymous_bytes_in(read_proc_file(directory + "/status").value_or(""));
  const std::uint64_t local = std::min(anonymous, pageable_resident_bytes(smaps));
  return Snapshot{.pid = static_cast<std::uint64_t>(pid),
                  .command = std::string(trim(read_proc_file(directory + "/comm").value_or(""))),
                  .local_limit_bytes = settings.ok() ? settings->local_bytes : 0,
                  .job_limit_bytes = settings.ok() ? settings->job_local_bytes : 0,
                  .local_bytes = local,
                  .local_peak_bytes = local,
                  .footprint_peak_bytes = local,
                  .unmanaged_bytes = anonymous - local};
}

}  // namespace

Result<pid_t> parse_pid(std::string_view text) {
  const std::uint64_t number = parse_number(trim(text)).value_or(0);
  if (number == 0 || number > INT_MAX) {
    return Status{Error::kInvalid, in_quotes(text) + " is not a process id; `farheap stat` lists them"};
  }
  return static_cast<pid_t>(number);
}

Result<PagingProcess> PagingProcess::find(pid_t pid) {
  if (Status status = check_access(pid); !status.ok()) return status;
  const std::string tasks = directory_of(pid) + "/task/";
  const std::vector<int> threads = numbers_in(tasks);
  for (const int id : threads) {
    const std::string path = tasks + std::to_string(id);
    if (id == pid || !read_proc_file(path + "/comm").value_or("").starts_with(kThreadNamePrefix)) continue;
    Descriptor thread{open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
    const Descriptor file = find_stats_file(path);
    if (!file.valid()) continue;
    Result<Mapping> mapping = map_stats(file.get(), pid);
    if (!mapping.ok()) return mapping.status();
    return PagingProcess{pid, std::move(thread), std::move(*mapping)};
  }
  return Status{Error::kNotFound, format_text("process %d has no pager", pid)};
}

std::optional<Snapshot> PagingProcess::snapshot() const {
  const std::optional<std::string> status = read_proc_file("status", thread_.get());
  if (!status || !proc_field(*status, "RssAnon:")) return std::nullopt;
  return take_snapshot(stats(), pid_, anonymous_bytes_in(*status), monotonic_now());
}

bool PagingProcess::is_stopped() const {
  return lower(read_proc_file("status", thread_.get()).value_or("")).find("\nstate:\tt") != std::string::npos;
}

Status PagingProcess::send_limit(std::uint64_t bytes) const {
  // Open for reading too, so that the process's end cannot bring us SIGPIPE.
  const Descriptor pipe =
      open_link(thread_.get(), "fd/" + std::to_string(stats().limit_pipe), S_IFIFO, O_RDWR);
  if (!pipe.valid() || write(pipe.get(), &bytes, sizeof bytes) != sizeof bytes) {
    return system_failure(format_text("reach process %d", pid_));
  }
  return {};
}

Result<Snapshot> snapshot_of(pid_t pid) {
  if (Status status = check_access(pid); !status.ok()) return status;
  const Result<PagingProcess> process = PagingProcess::find(pid);
  if (!process.ok() && process.status().error() != Error::kNotFound) return process.status();
  const std::optional<Snapshot> snapshot = process.ok() ? process->snapshot() : std::nullopt;
  return snapshot ? *snapshot : snapshot_without_pager(pid);
}

std::vector<Snapshot> snapshot_all() {
  std::vector<Snapshot> snapshots;
  for (const pid_t pid : numbers_in("/proc")) {
    const Result<PagingProcess> process = PagingProcess::find(pid);
    std::optional<Snapshot> snapshot = process.ok() ? process->snapshot() : std::nullopt;
    if (snapshot) snapshots.push_back(std::move(*snapshot));
  }
  return snapshots;
}

}  // namespace farheap::cli
