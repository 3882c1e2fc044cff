// Child processes for tests. Like all of tests/support, it throws std::runtime_error when it cannot do what
// was asked, which Criterion reports as a failure. Start a child from a thread that outlives it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/units.h"

namespace farheap::testing {

using Arguments = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

// Long enough for a loaded machine: only a failing test ever waits it out.
inline constexpr Duration kPatience = std::chrono::seconds{60};

struct ProcessOptions {
  Environment environment;  // Added to ours, less LD_PRELOAD and every FARHEAP_ variable.
  std::string input;
  bool keep_input_open = false;  // Standard input is a pipe, fed by `Process::send`, in place of `input`.
  std::string directory;
  Duration timeout = kPatience;  // For each wait.
};

struct Outcome {
  int status = 0;  // As a shell reports it: the exit code, or 128 plus the signal.
  int signal = 0;
  bool timed_out = false;
  std::string out;
  std::string err;
  std::uint64_t peak_rss_bytes = 0;  // What `time -v` prints.

  // How it ended and what it printed, for the message of an assertion.
  std::string describe() const;
};

// Runs in a process group of its own, which is killed on destruction.
class Process {
 public:
  explicit Process(const Arguments& command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool running() const;
  void signal(int number) const;

  void send(std::string_view text) const;
  void close_input();

  // All that it has printed so far.
  std::string out() const;
  std::string err() const;

  // Waits for the next line of standard output that starts with `prefix`, and returns the rest of it.
  std::string await_line(std::string_view prefix);

  // Waits for it to end, and kills it at the timeout.
  Outcome wait();

 private:
  bool ends_within(Duration limit) const;

  Duration timeout_;
  pid_t pid_ = -1;
  int input_ = -1;
  int child_input_ = -1;  // Held so that `send` to a dead child raises no SIGPIPE.
  int out_ = -1;
  int err_ = -1;
  std::size_t lines_end_ = 0;  // How much of standard output `await_line` has consumed.
  std::optional<Outcome> outcome_;
};

Outcome run(const Arguments& command, const ProcessOptions& options = {});

Arguments concat(Arguments first, const Arguments& second);

// Polls until `condition` holds. False at the timeout.
[[nodiscard]] bool eventually(const std::function<bool()>& condition, Duration timeout = kPatience);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace farheap::testing
