// The built product as a user meets it: a `farheap serve` process, and a command run under farheap.
#pragma once

#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/json.h"
#include "tests/support/process.h"

namespace farheap::testing {

// The address of the Soft-RoCE device inside tests/lab/in-guest. Empty anywhere else.
std::string rdma_address();

struct NodeOptions {
  // "shm", "tcp" or "rdma" for a fresh local address of that kind, or else a whole URL.
  std::string listen = "tcp";
  std::string capacity = "2G";
  Arguments arguments;  // More of them for `farheap serve`.
};

// Listening once constructed, and killed on destruction.
class NodeProcess {
 public:
  explicit NodeProcess(const NodeOptions& options = {});

  const std::string& url() const { return url_; }
  Process& process() { return process_; }

  // What `farheap stat URL --json` prints.
  Json stat() const;

 private:
  TemporaryDirectory directory_;
  Environment stat_environment_;
  Process process_;
  std::string url_;
};

// Runs the `farheap` command.
Outcome run_farheap(const Arguments& arguments, const ProcessOptions& options = {});

enum class Launch : std::uint8_t { kFarheapRun, kBarePreload };

// What goes before a command to run it under farheap.
Arguments launch_prefix(Launch launch);

struct PagedOutcome : Outcome {
  std::vector<Json> reports;  // One for each process that paged, in the order in which they ended.

  std::uint64_t total(const std::string& field) const;
  std::uint64_t largest(const std::string& field) const;
};

// Runs `command` under farheap with a FARHEAP_REPORT of its own. Settings go in `options.environment`.
PagedOutcome run_paged(const Arguments& command, ProcessOptions options, Launch launch = Launch::kFarheapRun);

// The lines of a FARHEAP_REPORT file. None if no process wrote it.
std::vector<Json> read_reports(const std::string& path);

}  // namespace farheap::testing
