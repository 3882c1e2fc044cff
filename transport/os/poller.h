// Waiting for several descriptors, and waking a thread that waits.
#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <span>

#include "core/base/units.h"
#include "transport/os/descriptor.h"

namespace farheap {

// A level-triggered epoll set, itself readable while a member is ready. One thread waits; any may change it.
class Poller {
 public:
  static Result<Poller> create();

  Status add(int descriptor, std::uint32_t events, std::uint64_t token);
  void change(int descriptor, std::uint32_t events, std::uint64_t token);
  void remove(int descriptor);

  // Returns the part of `events` that it filled: empty at the deadline, or after a signal.
  std::span<epoll_event> wait(std::span<epoll_event> events, Instant deadline);

  int descriptor() const { return epoll_.get(); }

 private:
  explicit Poller(Descriptor epoll) : epoll_(std::move(epoll)) {}

  Descriptor epoll_;
};

// An eventfd: readable from `signal` until `clear`. Any thread, or a signal handler, may signal.
class Wakeup {
 public:
  static Result<Wakeup> create();

  void signal() const;
  void clear() const;

  int descriptor() const { return event_.get(); }

 private:
  explicit Wakeup(Descriptor event) : event_(std::move(event)) {}

  Descriptor event_;
};

}  // namespace farheap
