// farheap recall: brings a process's pages home, for a debugger.
#include <cstdio>
#include <thread>

#include "core/settings/quantities.h"
#include "tools/cli/commands.h"
#include "tools/cli/monitor/processes.h"
#include "transport/os/clock.h"

namespace farheap::cli {
namespace {

constexpr Duration kStallPatience = std::chrono::minutes{2};
constexpr Duration kLookInterval = std::chrono::milliseconds{5};

Status no_room(pid_t pid, const Snapshot& snapshot) {
  const bool is_capped = snapshot.cap_bytes != 0;
  const std::string place = is_capped ? "its cgroup, which uses " + format_size(snapshot.cap_used_bytes) +
                                            " of " + format_size(snapshot.cap_bytes) + ","
                                      : "this host";
  return {Error::kNoRoom,
          format_text("process %d has %s far, and %s has no room for that; %s", pid,
                      format_size(snapshot.far_bytes).c_str(), place.c_str(),
                      is_capped ? "raise the cgroup's limit first" : "free some memory first")};
}

// Gives the process as it is when its pages are home.
Result<Snapshot> await_pages(const PagingProcess& process, pid_t pid) {
  std::uint64_t fetched = 0;
  for (Instant deadline = deadline_in(kStallPatience); monotonic_now() < deadline;) {
    const auto state = static_cast<RecallState>(process.stats().recall.get());
    const std::optional<Snapshot> now = process.snapshot();
    if (!now) return Status{Error::kNotFound, format_text("process %d has ended", pid)};
    if (state == RecallState::kHome) return *now;
    if (state == RecallState::kNoRoom) return no_room(pid, *now);
    if (state != RecallState::kUnderWay) {
      return Status{Error::kInvalid, format_text("process %d was given a limit meanwhile; try again", pid)};
    }
    if (std::exchange(fetched, now->pages_fetched) != now->pages_fetched)
      deadline = deadline_in(kStallPatience);
    std::this_thread::sleep_for(kLookInterval);
  }
  return Status{Error::kTimedOut,
                format_text("no page of process %d has come home for %s; `farheap stat %d` shows its nodes",
                            pid, format_duration(kStallPatience).c_str(), pid)};
}

Result<int> run(const Arguments& arguments) {
  const Result<pid_t> pid = parse_pid(arguments.value("PID"));
  if (!pid.ok()) return pid.status();
  const Result<PagingProcess> process = PagingProcess::find(*pid);
  if (!process.ok()) {
    if (const Result<Snapshot> dormant = snapshot_of(*pid); !dormant.ok()) return dormant.status();
    std::printf("process %d has no pager yet, so all its pages are home\n", *pid);
    return 0;
  }
  if (Status status = process->request(kRecallRequest); !status.ok()) return status;
  const Result<Snapshot> home = await_pages(*process, *pid);
  if (!home.ok()) return home.status();
  std::printf("process %d: all %s is home, and stays until `farheap limit %d SIZE`\n", *pid,
              format_size(home->local_bytes).c_str(), *pid);
  return 0;
}

}  // namespace

Command recall_command() {
  return {
      .name = "recall",
      .summary = "Bring a process's pages home, for a debugger",
      .description =
          "Returns once every page of the process is local, so that gdb and gcore can read them all. They "
          "stay, whatever its limit, until `farheap limit` is next used on it.\n"
          "It fails if the cgroup's cap, or the host, has no room for them.",
      .operands = {{.name = "PID", .help = "The process"}},
      .examples = {"farheap recall 4242 && gdb -p 4242"},
      .run = run,
  };
}

}  // namespace farheap::cli
