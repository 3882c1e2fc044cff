#include "tools/cli/slurm/slurm_tools.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "core/settings/text.h"
#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

constexpr Duration kEndTimeout = std::chrono::seconds{10};
constexpr Duration kEndCheckInterval = std::chrono::milliseconds{5};
constexpr Duration kQueryTimeout = std::chrono::seconds{60};
constexpr std::size_t kMaxLineBytes = 4096;

// Gives an errno.
int spawn(const std::vector<std::string>& command, int input, int output, pid_t& pid) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = posix_spawnp(&pid, words.front(), &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

SlurmTool::SlurmTool(pid_t pid, Descriptor input, Descriptor output)
    : pid_(pid), input_(std::move(input)), output_(std::move(output)) {}

SlurmTool::SlurmTool(SlurmTool&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)),
      unread_(std::move(other.unread_)) {}

Result<SlurmTool> SlurmTool::start(const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  // A socket, so that writing to a tool that has ended raises no SIGPIPE.
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return system_failure("make a socket pair");
  Descriptor input{ends[0]};
  const Descriptor its_input{ends[1]};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_failure("make a pipe");
  Descriptor output{ends[0]};
  const Descriptor its_output{ends[1]};

  pid_t pid = -1;
  if (const int error = spawn(command, its_input.get(), its_output.get(), pid); error != 0) {
    return Status{Error::kSystem, format_text("cannot run %s: %s; --slurm needs Slurm's commands on the PATH",
                                              command.front().c_str(), describe_errno(error))};
  }
  return SlurmTool{pid, std::move(input), std::move(output)};
}

SlurmTool::~SlurmTool() {
  if (pid_ < 0) return;
  input_.reset();
  const Instant deadline = deadline_in(kEndTimeout);
  while (waitpid(pid_, nullptr, WNOHANG) == 0) {
    // Only srun itself: a child of its own then cancels the step.
    if (monotonic_now() > deadline) kill(pid_, SIGKILL);
    std::this_thread::sleep_for(kEndCheckInterval);
  }
}

Status SlurmTool::send(const std::string& text) {
  if (::send(input_.get(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text)) return {};
  return system_failure("write to srun");
}

std::optional<std::string> SlurmTool::read_line(Instant deadline) {
  while (unread_.find('\n') == std::string::npos) {
    std::array<char, kMaxLineBytes> chunk{};
    if (unread_.size() > kMaxLineBytes || !wait_for(output_.get(), POLLIN, deadline)) return std::nullopt;
    const ssize_t count = read(output_.get(), chunk.data(), chunk.size());
    if (count <= 0) return std::nullopt;
    unread_.append(chunk.data(), static_cast<std::size_t>(count));
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

Result<std::vector<SlurmHost>> describe_hosts(const std::string& list) {
  unsetenv("SINFO_PARTITION");  // It would hide hosts.
  Result<SlurmTool> sinfo =
      SlurmTool::start({"sinfo", "--all", "--noheader", "--Node", "--nodes=" + list, "--format=%N|%n|%o|%m"});
  if (!sinfo.ok()) return sinfo.status();
  std::vector<SlurmHost> hosts;
  const Instant deadline = deadline_in(kQueryTimeout);
  while (const std::optional<std::string> line = sinfo->read_line(deadline)) {
    const std::vector<std::string_view> fields = split(*line, '|');
    // A host has a line for each of its partitions.
    if (fields.size() != 4 || std::ranges::count(hosts, fields[0], &SlurmHost::name) != 0) continue;
    hosts.push_back({std::string{fields[0]}, std::string{fields[1]}, std::string{fields[2]},
                     parse_number(fields[3]).value_or(0) * kMiB});
  }
  if (hosts.empty())
    return Status{Error::kNotFound,
                  "sinfo lists none of the hosts " + in_quotes(list) + "; check that Slurm answers"};
  return hosts;
}

}  // namespace farheap::cli
