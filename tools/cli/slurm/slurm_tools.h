// Slurm's own commands, as child processes. For a process with one thread.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "transport/os/descriptor.h"

namespace farheap::cli {

// A command on the other end of two pipes, in a session of its own, out of reach of the terminal's signals.
class SlurmTool {
 public:
  static Result<SlurmTool> start(const std::vector<std::string>& command);
  SlurmTool(SlurmTool&& other) noexcept;
  SlurmTool& operator=(SlurmTool&&) = delete;

  // Ends its input, and kills it if that does not end it soon.
  ~SlurmTool();

  Status send(const std::string& text);

  // Nothing once its output has ended, or at the deadline.
  std::optional<std::string> read_line(Instant deadline);

 private:
  SlurmTool(pid_t pid, Descriptor input, Descriptor output);

  pid_t pid_;
  Descriptor input_;
  Descriptor output_;
  std::string unread_;
};

struct SlurmHost {
  std::string name;  // Slurm's own for it.
  std::string host_name;
  std::string address;
  std::uint64_t memory_bytes = 0;  // As configured, not as allocated.
};

// The hosts in a list such as "n[1-3]".
Result<std::vector<SlurmHost>> describe_hosts(const std::string& list);

}  // namespace farheap::cli
