// Finds processes that run under farheap, and reads their statistics through the descriptors that their
// helpers hold. The kernel's own check on /proc/PID/fd decides who may: the owner and root.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/stats/snapshot.h"
#include "transport/os/descriptor.h"
#include "transport/os/mapping.h"

namespace farheap::cli {

Result<pid_t> parse_pid(std::string_view text);

class PagingProcess {
 public:
  // kNotFound if the process has no helper, or there is none such.
  static Result<PagingProcess> find(pid_t pid);
  static Result<PagingProcess> through_helper(pid_t pid, pid_t helper);

  // Nothing once the process has ended or exec'ed.
  std::optional<Snapshot> snapshot() const;
  const PublishedStats& stats() const { return *reinterpret_cast<const PublishedStats*>(stats_.data()); }

  // Sends a limit in bytes, or kRecallRequest, and waits until the agent has taken it.
  Status request(std::uint64_t number) const;

 private:
  PagingProcess() = default;

  const PublishedJob& job() const { return *reinterpret_cast<const PublishedJob*>(job_.data()); }

  pid_t pid_ = 0;
  pid_t helper_ = 0;
  Descriptor directory_;  // The helper's, in /proc; it cannot come to mean another process.
  Mapping stats_;
  Mapping job_;
};

// Of any process that has the library loaded. One without a pager has counters of zero.
Result<Snapshot> snapshot_of(pid_t pid);

// Of each process with a pager that this user may see, in order of pid.
std::vector<Snapshot> snapshot_all();

}  // namespace farheap::cli
