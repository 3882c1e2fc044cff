// A write to a page that fork has shared takes a new page, with no fault for us to see. Near a cap that would
// outrun eviction, so the pages are write-protected, and each first write draws on the job's room. For the
// pager's thread.
#pragma once

#include <vector>

#include "core/paging/pager.h"
#include "preload/agent/kernel/process_memory.h"

namespace farheap {

class WriteThrottle {
 public:
  WriteThrottle(const Pager& pager, ProcessMemory& memory) : pager_(pager), memory_(memory) {}

  // Turning it on again protects the pages that have been written since.
  void turn(bool on);
  bool is_on() const { return is_on_; }
  bool is_in_force() const { return is_in_force_; }

  // A thread waits to write to a page that no order names. Whatever protected it, this lets it.
  void on_write(Page page) { writers_.push_back(page); }
  // With a null `room`, nobody waits. True if it let any thread go on.
  bool step(JobRoom* room);
  bool is_waiting() const { return !writers_.empty() || !is_in_force_; }

 private:
  bool release(Page page, JobRoom* room);

  const Pager& pager_;
  ProcessMemory& memory_;
  std::vector<Page> writers_;
  PageRange last_released_;
  bool is_on_ = false;
  bool is_in_force_ = true;
};

}  // namespace farheap
