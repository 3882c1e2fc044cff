// Reads or writes of a node's memory files, gathered into runs: one range of one file, for one system call.
// It never allocates once made. One thread at a time.
#pragma once

#include <sys/uio.h>

#include <vector>

#include "core/channel/channel.h"

namespace farheap {

class FileRuns {
 public:
  FileRuns();

  // True if the instruction begins a run. Those before it may be carried out first.
  bool add(const Instruction& instruction, int file, std::uint64_t position, Completion& completion);
  // Writes go in order, and reads in parallel.
  void execute();

 private:
  struct Run {
    int file = -1;
    std::uint64_t position = 0;
    std::uint64_t end = 0;
    std::span<iovec> pieces;
    std::span<Completion*> members;
  };

  void execute(Run run) const;
  ssize_t move_some(const Run& run) const;

  Opcode opcode_ = Opcode::kRead;
  std::vector<Run> runs_;
  std::vector<iovec> pieces_;
  std::vector<Completion*> members_;
};

}  // namespace farheap
