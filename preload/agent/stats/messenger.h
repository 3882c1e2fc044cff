// Writes the agent's lines: messages to a process's standard error or log, and reports. A thread that waits
// for a page may hold that very file's lock, so each line has a thread to itself. Any thread may post.
#pragma once

#include <pthread.h>

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "transport/os/descriptor.h"

namespace farheap {

// A file that lines are appended to. A pipe is opened only for each line, so that its reader sees its end.
struct Destination {
  // A `path` such as /dev/stderr means what it does to the process whose /proc directory is given.
  static Result<Destination> open(const std::string& path, int process_directory, const char* setting);

  std::shared_ptr<Descriptor> file;
  bool is_open = false;  // If not, `file` is only a path.
};

// Where one process's messages go. It does not change.
struct Voice {
  Destination log;  // Standard error if it has no file.
  Descriptor process_directory;
  Descriptor pidfd;
};

class Messenger {
 public:
  void post(Destination destination, std::string line);
  // False if the process has no standard error.
  bool say(const Voice& voice, std::string line);
  bool is_idle() const { return unwritten_.load(std::memory_order_acquire) == 0; }

  // `log_line` speaks to the process that has most at stake, of those that the pager threads last proposed.
  void propose_audience(std::size_t thread, std::uint64_t stake, std::shared_ptr<const Voice> voice);
  // Each pager thread meets the same trouble with a node, so a line that another has lately said is left out.
  void say_to_audience(std::string line);

 private:
  struct Candidate {
    std::uint64_t stake = 0;
    std::shared_ptr<const Voice> voice;
  };

  std::atomic<unsigned> unwritten_{0};
  std::mutex mutex_;
  std::vector<Candidate> candidates_;
  std::deque<std::pair<std::string, pthread_t>> said_;
};

}  // namespace farheap
