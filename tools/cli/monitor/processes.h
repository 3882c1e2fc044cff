// Finds processes that run under farheap, and reads their statistics without their help. The kernel's own
// check on /proc/PID/fd decides who may: the owner and root.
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
  // kNotFound if the process has no pager, or there is none such.
  static Result<PagingProcess> find(pid_t pid);

  // Nothing once the process has ended or exec'ed.
  std::optional<Snapshot> snapshot() const;

  // Does not wait for the process, which may be stopped.
  Status send_limit(std::uint64_t bytes) const;
  std::uint64_t own_limit_bytes() const { return stats().own_limit_bytes.get(); }
  bool is_stopped() const;

 private:
  PagingProcess(pid_t pid, Descriptor thread, Mapping mapping)
      : pid_(pid), thread_(std::move(thread)), mapping_(std::move(mapping)) {}

  const PublishedStats& stats() const { return *reinterpret_cast<const PublishedStats*>(mapping_.data()); }

  pid_t pid_;
  Descriptor thread_;  // The /proc directory of one of farheap's threads; it cannot come to mean another.
  Mapping mapping_;
};

// Of any process that has the library loaded. One without a pager has counters of zero.
Result<Snapshot> snapshot_of(pid_t pid);

// Of each process with a pager that this user may see, in order of pid.
std::vector<Snapshot> snapshot_all();

}  // namespace farheap::cli
