// One userfaultfd, and its operations with the kernel's own results. Any thread that has our descriptor
// table may use it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "core/paging/table/page.h"
#include "transport/os/descriptor.h"

namespace farheap {

struct Fault {
  Page page = 0;
  pid_t thread = 0;
};

class Userfaultfd {
 public:
  static constexpr std::size_t kMaxFaultsPerRead = 64;

  // How far an operation got, and the errno that stopped it if that was at its first page.
  struct Progress {
    std::uint64_t pages = 0;
    int error = 0;
  };

  // `device` is an open /dev/userfaultfd, or -1.
  static Result<Userfaultfd> open(int device);

  bool can_move() const { return can_move_; }
  bool can_protect() const { return can_protect_; }
  int descriptor() const { return descriptor_.get(); }
  void forget() { descriptor_.release(); }

  // Faults on absent pages of the range come to us from now on. These three return an errno, or zero.
  int watch(PageRange pages) const;
  // Makes the range a possible destination of `move`.
  int watch_as_destination(PageRange pages) const;
  int set_write_protection(PageRange pages, bool on) const;

  Progress copy(PageRange to, const std::byte* from, bool wake) const;
  Progress move(PageRange from, std::byte* to) const;
  // Whether the range lies in one watched mapping. If its first page is absent, that becomes zeros.
  bool is_watched(PageRange pages) const;
  void wake(PageRange pages) const;

  // Never waits.
  std::span<Fault> read(std::span<Fault, kMaxFaultsPerRead> faults) const;

 private:
  Userfaultfd(Descriptor descriptor, std::uint64_t features);
  int control(unsigned long request, void* argument) const;

  Descriptor descriptor_;
  bool can_move_;
  bool can_protect_;
};

}  // namespace farheap
