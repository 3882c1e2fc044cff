// farheap limit: changes a running process's limit.
#include <cstdio>

#include "core/settings/table.h"
#include "tools/cli/commands.h"
#include "tools/cli/monitor/processes.h"
#include "transport/host/memory_limit.h"

namespace farheap::cli {
namespace {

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

// Why the process may get less than `bytes`, if it may.
std::string further_limits(const Snapshot& snapshot, std::uint64_t bytes) {
  std::string text;
  if (snapshot.job_limit_bytes != 0) text = "; its job still shares " + format_size(snapshot.job_limit_bytes);
  const bool job_is_tighter =
      snapshot.job_limit_bytes != 0 && snapshot.job_limit_bytes <= snapshot.most_local_bytes;
  if (snapshot.most_local_bytes == 0 || snapshot.most_local_bytes >= bytes || job_is_tighter) return text;
  return text + "; " +
         (snapshot.cap_bytes != 0 ? "its cgroup's cap of " + format_size(snapshot.cap_bytes)
                                  : "this host's memory") +
         " allows only " + format_size(snapshot.most_local_bytes);
}

Result<int> run(const Arguments& arguments) {
  const Result<pid_t> pid = parse_pid(arguments.value("PID"));
  if (!pid.ok()) return pid.status();
  const Result<std::uint64_t> bytes =
      parse_local_limit(arguments.value("SIZE"), host_memory_bytes_of("/proc/" + std::to_string(*pid)));
  if (!bytes.ok()) return bytes.status();
  const Result<PagingProcess> process = find_pager(*pid);
  if (!process.ok()) return process.status();

  const std::uint64_t old_bytes = process->stats().own_limit_bytes.get();
  if (Status status = process->request(*bytes); !status.ok()) return status;
  std::printf("process %d: limit %s, was %s%s\n", *pid, format_size(*bytes).c_str(),
              format_size(old_bytes).c_str(),
              further_limits(process->snapshot().value_or(Snapshot{}), *bytes).c_str());
  return 0;
}

}  // namespace

Command limit_command() {
  return {
      .name = "limit",
      .summary = "Change a running process's limit on local memory",
      .description =
          "Returns once the limit is in force, even for a stopped process. Under a lower one pages leave as "
          "fast as the network drains, even if the process is idle; under a higher one, they come back as it "
          "touches them. Its later fork children inherit the limit, and programs that it starts read "
          "FARHEAP_LOCAL afresh. It also ends the effect of `farheap recall`.\n"
          "No limit carries a job past its cgroup's cap or FARHEAP_JOB_LOCAL, and the command says when "
          "those allow less. The process must have a pager, which it gets on mapping half the limit that it "
          "started with.",
      .operands = {{.name = "PID", .help = "The process"},
                   {.name = "SIZE",
                    .help = "A size such as 100M, or a share of its cgroup's limit such as 50%"}},
      .examples = {"farheap limit 4242 100M"},
      .run = run,
  };
}

}  // namespace farheap::cli
