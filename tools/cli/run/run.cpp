// farheap run: checks what can be checked, then becomes the program.
#include <sys/wait.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core/settings/parse.h"
#include "core/settings/table.h"
#include "tools/cli/commands.h"
#include "tools/cli/run/executable.h"
#include "tools/cli/run/launch.h"
#include "tools/cli/run/preflight.h"
#include "tools/cli/run/reports.h"
#include "tools/cli/run/supervise.h"
#include "tools/cli/slurm/slurm.h"
#include "transport/host/memory_cap.h"
#include "transport/host/userfaultfd_access.h"

namespace farheap::cli {
namespace {

Status check(const Settings& settings) {
  const Result<int> userfaultfd = open_userfaultfd(-1);
  if (!userfaultfd.ok()) return userfaultfd.status();
  close(*userfaultfd);
  if (Status status = check_files(settings); !status.ok()) return status;
  return check_nodes(settings);
}

void warn_if_not_pageable(const Settings& settings, const std::string& program) {
  if (!pages_program(settings, program)) return;
  if (const std::optional<std::string> reason = why_not_pageable(program)) {
    log_line("%s; it will run, but its memory will not be paged or limited", reason->c_str());
  }
}

// A line, if the program was killed or the OOM killer struck under its cap.
std::string describe_ending(int wait_status, const MemoryCap& cap, std::uint64_t kills_before) {
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  const std::uint64_t kills = std::max(cap.oom_kills(), kills_before) - kills_before;
  // The host's count is of everybody's processes. A shell gives its child's signal as a status.
  const bool was_killed = signal == SIGKILL || WEXITSTATUS(wait_status) == 128 + SIGKILL;
  if (kills != 0 && (was_killed || !cap.is_host())) {
    return format_text("farheap: the kernel's OOM killer ended %" PRIu64
                       " %s %s of %s; memory that cannot be paged must fit in that\n",
                       kills, kills == 1 ? "process" : "processes",
                       cap.is_host() ? "in this host's RAM" : "under the cgroup's cap",
                       format_size(cap.bytes()).c_str());
  }
  return signal == 0
             ? ""
             : format_text("farheap: the program was ended by signal %d (%s)\n", signal, strsignal(signal));
}

// Gives the program's wait status.
Result<int> run_and_summarize(const Settings& settings, const std::vector<std::string>& command) {
  const Result<ReportCollector> collector = ReportCollector::start(settings);
  if (!collector.ok()) return collector.status();
  const MemoryCap cap = tightest_cap();
  const std::uint64_t kills_before = cap.oom_kills();
  Result<int> wait_status = supervise([&] { return execute(command); });
  if (!wait_status.ok()) return wait_status;
  const std::string summary = summarize(collector->collect());
  std::fputs((summary + describe_ending(*wait_status, cap, kills_before)).c_str(), stderr);
  return wait_status;
}

Result<int> run(const Arguments& arguments) {
  // Started from inside a job, the program is a job of its own, unless it is to share that job's budget.
  if (arguments.has("job-local") || std::getenv("FARHEAP_JOB_LOCAL") == nullptr) unsetenv(kJobVariable);
  Result<std::unique_ptr<BorrowedMemory>> borrowed =
      arguments.has("slurm") ? BorrowedMemory::borrow(arguments) : std::unique_ptr<BorrowedMemory>{};
  if (!borrowed.ok()) return borrowed.status();
  Result<Settings> settings = settings_from(arguments);
  if (!settings.ok()) return settings.status();
  if (Status status = pass_on_piped_key(*settings); !status.ok()) return status;
  if (Status status = check(*settings); !status.ok()) return status;
  if (Status status = preload_library(); !status.ok()) return status;

  const std::vector<std::string> command = arguments.values("COMMAND");
  warn_if_not_pageable(*settings, command.front());
  if (!arguments.has("summary") && !arguments.has("slurm")) return execute(command);
  const Result<int> wait_status = arguments.has("summary") ? run_and_summarize(*settings, command)
                                                           : supervise([&] { return execute(command); });
  if (!wait_status.ok()) return wait_status.status();
  (*borrowed).reset();  // Ending like the program may run no destructor.
  return end_like(*wait_status);
}

}  // namespace

Command run_command() {
  Command command{
      .name = "run",
      .summary = "Run a program with part of its heap on memory nodes",
      .description =
          "Checks the settings, userfaultfd and every node, then runs COMMAND and its descendants under "
          "farheap, with COMMAND's own status, signals and standard streams. It says so first if COMMAND is "
          "a static or setuid program, which it cannot page.\n"
          "Each setting is both a flag and a variable, and the flag wins. Sizes are in powers of 1024.\n"
          "The status is 125 if farheap itself fails, 126 if COMMAND cannot be run, and 127 if it is not "
          "found.",
      .operands = {{.name = "COMMAND", .help = "The program and its arguments", .is_command_line = true}},
      .examples = {"farheap run --local 1G --summary -- sort -S 4G big.txt",
                   "farheap run --local 48G --remote rdma://mem1 --key-file key -- ./job",
                   "farheap run --job-local 50% --only python3 -- ./pipeline.sh",
                   "salloc --nodes=3 farheap run --slurm --local 48G -- ./job"},
      .run = run,
      .failure_status = kOwnFailureStatus,
      .usage_status = kOwnFailureStatus,
  };
  for (const SettingInfo& setting : all_settings()) command.options.push_back(option_for(setting.variable));
  command.options.push_back(
      {.name = "slurm", .help = "Inside a Slurm allocation, borrow the memory of its other hosts"});
  command.options.push_back(
      {.name = "summary",
       .help = "End with an account of the run on standard error, and what larger limits would save"});
  return command;
}

}  // namespace farheap::cli
