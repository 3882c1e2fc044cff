// Writes the agent's lines: messages to a process's standard error or log, and reports. A thread that waits
// for a page may hold that very file's lock, so each line has a thread to itself. Any thread may post.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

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

  // `log_line` speaks to this process from now on.
  void set_audience(std::shared_ptr<const Voice> voice);
  void say_to_audience(std::string line);

 private:
  std::atomic<unsigned> unwritten_{0};
  std::mutex mutex_;
  std::shared_ptr<const Voice> audience_;
};

}  // namespace farheap
