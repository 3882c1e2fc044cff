// Blocks that libc allocates, and that a fork child uses before it has attached. For the program's threads.
#pragma once

#include <utility>

namespace farheap {

// While it is true, what this thread allocates is kept local.
extern constinit thread_local bool blocks_stay_local;

class RaisedFlag {
 public:
  explicit RaisedFlag(bool& flag) : flag_(flag), before_(std::exchange(flag, true)) {}
  RaisedFlag(const RaisedFlag&) = delete;
  ~RaisedFlag() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

}  // namespace farheap
