// The descriptor that a queue offers to epoll: readable when the channel or the session is, when there is
// work to do at once, and at a deadline. For the queue's thread.
#pragma once

#include <initializer_list>

#include "transport/os/poller.h"

namespace farheap::api {

class Readiness {
 public:
  // A negative source is left out.
  static Result<Readiness> create(std::initializer_list<int> sources);

  int descriptor() const { return poller_.descriptor(); }

  void raise();
  // Readable again at `deadline`, or once a source is.
  void lower_until(Instant deadline);

 private:
  Readiness(Poller poller, Wakeup wakeup, Descriptor timer)
      : poller_(std::move(poller)), wakeup_(std::move(wakeup)), timer_(std::move(timer)) {}

  Poller poller_;
  Wakeup wakeup_;
  Descriptor timer_;
  bool raised_ = false;
  Instant alarm_ = kNever;
};

}  // namespace farheap::api
