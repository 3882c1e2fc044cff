// The owner of one file descriptor. One thread at a time.
#pragma once

#include <unistd.h>

#include <utility>

#include "core/base/status.h"
#include "core/base/units.h"

namespace farheap {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }

  // Gives the number up without closing it.
  int release() { return std::exchange(number_, -1); }

  void reset(int number = -1) {
    if (valid()) ::close(number_);
    number_ = number;
  }

 private:
  int number_ = -1;
};

// Takes what a system call has just returned: a descriptor, or -1 and a failure to do `what`.
Result<Descriptor> own_descriptor(int number, const char* what);

// A second descriptor for the same open file, closed on exec.
Result<Descriptor> duplicate(int descriptor);

// Waits for `events` of poll(2), or for an error on the descriptor. False if the deadline came first.
bool wait_for(int descriptor, short events, Instant deadline);

}  // namespace farheap
