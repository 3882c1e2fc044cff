// Whether a device or the kernel might write to the program's pages without a fault. Copying such a page
// and dropping it would lose that write. For the pager's thread, but for `announce`.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <string>

#include "core/base/units.h"

namespace farheap {

class PinWatch {
 public:
  // Any thread, after it has made a descriptor through which pages can be pinned and before it uses that.
  static void announce() { announcements_.fetch_add(1, std::memory_order_seq_cst); }

  // `proc` is an open /proc, or -1. With `we_pin`, the process's count of pinned memory includes ours.
  PinWatch(int proc, bool we_pin) : proc_(proc), we_pin_(we_pin) {}

  // A thread of the program that is alive, in case its first is not.
  void note_thread(pid_t thread) { live_thread_ = thread; }

  // What may be pinning pages, in a few words, or null. It looks again after an announcement, and
  // otherwise as often as costs little.
  const char* hazard();

 private:
  const char* hazard_unseen() const;
  const char* look() const;
  const char* look_at_descriptors(const std::string& task) const;

  static constinit inline std::atomic<std::uint64_t> announcements_{0};

  int proc_;
  bool we_pin_;
  pid_t live_thread_ = 0;
  std::uint64_t announcements_seen_ = 0;
  Instant next_look_{};
  const char* hazard_ = nullptr;
};

}  // namespace farheap
