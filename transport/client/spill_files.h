// The spill directory's files, and a Channel to them. The pager's thread drives the channel, and itself
// reads only what the page cache has at hand. Whatever might wait for the disk is left to the control
// thread, which makes all the other calls.
#pragma once

#include <sys/uio.h>

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "transport/client/node_mailbox.h"

namespace farheap {

class SpillFiles {
 public:
  struct File {
    std::uint64_t id = 0;
    Descriptor descriptor;
  };

  explicit SpillFiles(NodeMailbox& mailbox) : mailbox_(mailbox) {}

  // In ascending order of id.
  void add(std::uint64_t id, Descriptor descriptor);
  void remove(std::uint64_t id);
  const std::vector<File>& all() const { return files_; }

  // It takes reads and writes, never breaks, and wakes the pager through the mailbox. Destroy it only
  // with nothing in flight, or while the control thread is not in `run`.
  std::unique_ptr<Channel> open_channel();

  // Does the I/O that is waiting, reads for faults first.
  void run();

 private:
  class FileChannel;

  static constexpr std::uint32_t kMaxOperations = 32;  // In each lane.
  static constexpr std::uint32_t kMaxSegments = 16;

  struct Operation {
    Completion completion;
    bool writes = false;
    int descriptor = -1;
    off_t offset = 0;
    std::size_t count = 0;
    std::array<iovec, kMaxSegments> segments{};
  };

  // Those from `taken` to `done` await the pager, and from there to `posted` the control thread.
  struct Queue {
    std::array<Operation, kMaxOperations> operations;
    std::uint32_t taken = 0;
    std::uint32_t done = 0;
    std::uint32_t posted = 0;

    Operation& at(std::uint32_t position) { return operations[position % kMaxOperations]; }
  };

  static bool perform(Operation operation, int flags);

  NodeMailbox& mailbox_;
  std::mutex mutex_;  // For what follows. It is never held while waiting for the disk.
  std::vector<File> files_;
  std::array<Queue, 2> queues_;  // Urgent, then the rest.
};

}  // namespace farheap
