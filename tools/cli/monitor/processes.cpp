#include "tools/cli/monitor/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <map>
#include <memory>
#include <thread>

#include "core/settings/parse.h"
#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "transport/host/memory_cap.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

constexpr Duration kAnswerPatience = std::chrono::seconds{10};
constexpr Duration kLookInterval = std::chrono::milliseconds{2};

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

// A helper outlives its process, or that one's exec, by a moment. Where kcmp is forbidden, it is believed.
bool is_helper_of(pid_t pid, pid_t helper, std::string_view helpers_status) {
  return proc_field(helpers_status, "PPid:") == static_cast<std::uint64_t>(pid) &&
         proc_field(helpers_status, "RssAnon:") && syscall(SYS_kcmp, pid, helper, KCMP_VM, 0, 0) <= 0;
}

// Each helper on this host, by the process that it serves.
std::map<pid_t, pid_t> find_helpers() {
  std::map<pid_t, pid_t> helpers;
  for (const pid_t helper : numbers_in("/proc")) {
    if (trim(read_proc_file(directory_of(helper) + "/comm").value_or("")) != kHelperName) continue;
    const std::string status = read_proc_file(directory_of(helper) + "/status").value_or("");
    const auto parent = static_cast<pid_t>(proc_field(status, "PPid:").value_or(0));
    if (is_helper_of(parent, helper, status)) helpers[parent] = helper;
  }
  return helpers;
}

std::string path_of(const Descriptor& file) { return "/proc/thread-self/fd/" + std::to_string(file.get()); }

// What a descriptor's link leads to is opened only once it is known to be what we expect: the process may
// be another user's, and we may be root.
Descriptor open_link(const Descriptor& process, int number, const std::string& prefix, mode_t type,
                     int flags) {
  const Descriptor target{
      openat(process.get(), ("fd/" + std::to_string(number)).c_str(), O_PATH | O_CLOEXEC)};
  std::array<char, PATH_MAX> name{};
  struct stat status{};
  if (readlink(path_of(target).c_str(), name.data(), name.size() - 1) < 0 ||
      !std::string_view(name.data()).starts_with(prefix) || fstat(target.get(), &status) != 0 ||
      (status.st_mode & S_IFMT) != type) {
    return {};
  }
  return Descriptor{open(path_of(target).c_str(), flags | O_CLOEXEC | O_NONBLOCK)};
}

// Only a file that cannot shrink is safe to map.
Descriptor open_sealed_file(const Descriptor& helper, const std::string& name) {
  for (const int number : numbers_in(path_of(helper) + "/fd")) {
    Descriptor file = open_link(helper, number, "/memfd:" + name + " ", S_IFREG, O_RDONLY);
    const int seals = file.valid() ? fcntl(file.get(), F_GET_SEALS) : -1;
    if (seals >= 0 && (seals & F_SEAL_SHRINK) != 0) return file;
  }
  return {};
}

// O_APPEND tells it from the helper's other pipes, whose ends must stay as few as they are.
Descriptor open_request_pipe(const Descriptor& helper) {
  constexpr int kOctal = 8;
  constexpr std::string_view kFlags = "flags:";
  for (const int number : numbers_in(path_of(helper) + "/fd")) {
    const std::string info = read_proc_file("fdinfo/" + std::to_string(number), helper.get()).value_or("");
    const std::size_t at = info.find(kFlags);
    const long flags = at == std::string::npos ? 0 : std::strtol(&info[at + kFlags.size()], nullptr, kOctal);
    if ((flags & O_APPEND) == 0 || (flags & O_ACCMODE) == O_RDONLY) continue;
    // Open for reading too, so that the agent's end cannot bring us SIGPIPE.
    Descriptor pipe = open_link(helper, number, "pipe:", S_IFIFO, O_RDWR);
    if (pipe.valid()) return pipe;
  }
  return {};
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

Result<Snapshot> snapshot_without_pager(pid_t pid) {
  const std::string directory = directory_of(pid);
  const std::string maps = read_proc_file(directory + "/maps").value_or("");
  if (maps.find("/libfarheap.so") == std::string::npos) {
    return Status{
        Error::kNotFound,
        format_text("process %d is not running under farheap; `farheap stat` lists those that page", pid)};
  }
  const std::string variables = read_proc_file(directory + "/environ").value_or("");
  std::vector<const char*> environment;
  for (const std::string_view variable : split(variables, '\0')) environment.push_back(variable.data());
  environment.push_back(nullptr);
  const Result<Settings> settings = parse_settings(environment.data(), host_memory_bytes_of(directory));

  const std::string status = read_proc_file(directory + "/status").value_or("");
  const std::uint64_t local = proc_field(status, "RssAnon:").value_or(0);
  const MemoryCap cap = tightest_cap(directory);
  const CapReading reading = cap.is_host() ? CapReading{} : cap.read().value_or(CapReading{});
  return Snapshot{.pid = static_cast<std::uint64_t>(pid),
                  .command = std::string(trim(read_proc_file(directory + "/comm").value_or(""))),
                  .job_id = settings.ok() ? settings->job_id : "",
                  .local_limit_bytes = settings.ok() ? settings->local_bytes : 0,
                  .job_limit_bytes = settings.ok() ? settings->job_local_bytes : 0,
                  .cap_bytes = reading.cap_bytes,
                  .cap_used_bytes = reading.used_bytes,
                  .local_bytes = local,
                  .local_peak_bytes = local,
                  .footprint_peak_bytes = local,
                  .unmanaged_bytes = proc_field(status, "RssShmem:").value_or(0)};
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
  const std::map<pid_t, pid_t> helpers = find_helpers();
  if (!helpers.contains(pid)) return Status{Error::kNotFound, format_text("process %d has no pager", pid)};
  return through_helper(pid, helpers.at(pid));
}

Result<PagingProcess> PagingProcess::through_helper(pid_t pid, pid_t helper) {
  PagingProcess process;
  process.pid_ = pid;
  process.helper_ = helper;
  process.directory_.reset(open(directory_of(helper).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const Descriptor stats = open_sealed_file(process.directory_, kStatsFileName);
  const Descriptor job = open_sealed_file(process.directory_, kJobStatsFileName);
  std::uint64_t version = 0;
  if (!stats.valid() || !job.valid() || pread(stats.get(), &version, sizeof version, 0) <= 0 ||
      version == 0) {
    return Status{Error::kNotFound, format_text("process %d is still starting its pager", pid)};
  }
  if (version != PublishedStats::kVersion ||
      lseek(stats.get(), 0, SEEK_END) < off_t{sizeof(PublishedStats)} ||
      lseek(job.get(), 0, SEEK_END) < off_t{sizeof(PublishedJob)}) {
    return Status{Error::kVersion,
                  format_text("process %d runs another version of farheap; use that version's command", pid)};
  }
  process.stats_ = Mapping::of_file(stats.get(), 0, sizeof(PublishedStats), /*writable=*/false);
  process.job_ = Mapping::of_file(job.get(), 0, sizeof(PublishedJob), /*writable=*/false);
  if (!process.stats_.valid() || !process.job_.valid()) return system_failure("map statistics");
  return process;
}

std::optional<Snapshot> PagingProcess::snapshot() const {
  const std::string status = read_proc_file("status", directory_.get()).value_or("");
  if (!is_helper_of(pid_, helper_, status)) return std::nullopt;
  return take_snapshot(stats(), job(), pid_, anonymous_bytes_in(status), monotonic_now());
}

Status PagingProcess::request(std::uint64_t number) const {
  const std::uint64_t taken = stats().requests_taken.get();
  const Descriptor pipe = open_request_pipe(directory_);
  if (!pipe.valid() || write(pipe.get(), &number, sizeof number) != sizeof number) {
    return system_failure(format_text("reach the agent of process %d", pid_));
  }
  for (const Instant deadline = deadline_in(kAnswerPatience); monotonic_now() < deadline;) {
    if (stats().requests_taken.get() != taken) return {};
    if (!snapshot()) return {Error::kNotFound, format_text("process %d has ended", pid_)};
    std::this_thread::sleep_for(kLookInterval);
  }
  return {Error::kTimedOut,
          format_text("the agent of process %d has not answered after %s, but will act when it "
                      "can; `farheap stat %d` shows it",
                      pid_, format_duration(kAnswerPatience).c_str(), pid_)};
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
  for (const auto& [pid, helper] : find_helpers()) {
    const Result<PagingProcess> process = PagingProcess::through_helper(pid, helper);
    std::optional<Snapshot> snapshot = process.ok() ? process->snapshot() : std::nullopt;
    if (snapshot) snapshots.push_back(std::move(*snapshot));
  }
  return snapshots;
}

}  // namespace farheap::cli
