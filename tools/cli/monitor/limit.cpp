// farheap limit: changes a running process's limit.
#include <cstdio>
#include <thread>

#include "core/settings/table.h"
#include "tools/cli/commands.h"
#include "tools/cli/monitor/processes.h"
#include "transport/host/memory_limit.h"
#include "transport/os/clock.h"

namespace farheap::cli {
namespace {

constexpr Duration kAnswerPatience = std::chrono::seconds{10};
constexpr Duration kLookInterval = std::chrono::milliseconds{2};

Result<PagingProcess> find_pager(pid_t pid) {
  Result<PagingProcess> process = PagingProcess::find(pid);
  if (process.ok()) return process;
  const Result<Snapshot> without_pager = snapshot_of(pid);
  if (!without_pager.ok()) return without_pager.status();
  return Status{
      Error::kNotFound,
      format_text("process %d has no pager to tell, since it has mapped less than half its limit of "
                  "%s; start it with a lower FARHEAP_LOCAL",
                  pid, format_size(without_pager->local_limit_bytes).c_str())};
}

bool is_in_force(const PagingProcess& process, const Snapshot& snapshot, std::uint64_t bytes) {
  const bool shares_a_budget = snapshot.job_limit_bytes != 0;
  return process.own_limit_bytes() == bytes &&
         (shares_a_budget ? snapshot.local_limit_bytes <= bytes : snapshot.local_limit_bytes == bytes);
}

Result<int> await_limit(const PagingProcess& process, pid_t pid, std::uint64_t old_bytes,
                        std::uint64_t bytes) {
  const std::string change = format_text("process %d: limit %s, was %s", pid, format_size(bytes).c_str(),
                                         format_size(old_bytes).c_str());
  for (const Instant deadline = deadline_in(kAnswerPatience); monotonic_now() < deadline;) {
    const std::optional<Snapshot> snapshot = process.snapshot();
    if (!snapshot) return Status{Error::kNotFound, format_text("process %d has ended", pid)};
    if (process.is_stopped()) {
      std::printf("%s; it is stopped, and will adopt this when it continues\n", change.c_str());
      return 0;
    }
    if (is_in_force(process, *snapshot, bytes)) {
      const std::string job = "; its job still shares " + format_size(snapshot->job_limit_bytes);
      std::printf("%s%s\n", change.c_str(), snapshot->job_limit_bytes != 0 ? job.c_str() : "");
      return 0;
    }
    std::this_thread::sleep_for(kLookInterval);
  }
  return Status{Error::kTimedOut,
                format_text("process %d has not adopted the limit after %s, but will when it "
                            "can; `farheap stat %d` shows it",
                            pid, format_duration(kAnswerPatience).c_str(), pid)};
}

Result<int> run(const Arguments& arguments) {
  const Result<pid_t> pid = parse_pid(arguments.value("PID"));
  if (!pid.ok()) return pid.status();
  const Result<std::uint64_t> bytes =
      parse_local_limit(arguments.value("SIZE"), host_memory_bytes_of("/proc/" + std::to_string(*pid)));
  if (!bytes.ok()) return bytes.status();
  const Result<PagingProcess> process = find_pager(*pid);
  if (!process.ok()) return process.status();

  const std::uint64_t old_bytes = process->own_limit_bytes();
  if (Status status = process->send_limit(*bytes); !status.ok()) return status;
  return await_limit(*process, *pid, old_bytes, *bytes);
}

}  // namespace

Command limit_command() {
  return {
      .name = "limit",
      .summary = "Change a running process's limit on local memory",
      .description =
          "Returns once the process has adopted the limit. Under a lower one it evicts as fast as the "
          "network "
          "drains, even if it is idle; under a higher one, pages come back as it touches them. Its later "
          "fork "
          "children inherit the limit, and programs that it starts read FARHEAP_LOCAL afresh.\n"
          "The process must have a pager, which it gets on mapping half the limit that it started with.",
      .operands = {{.name = "PID", .help = "The process"},
                   {.name = "SIZE",
                    .help = "A size such as 100M, or a share of its cgroup's limit such as 50%"}},
      .examples = {"farheap limit 4242 100M"},
      .run = run,
  };
}

}  // namespace farheap::cli
