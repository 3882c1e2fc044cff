// Whether a device or the kernel might write to a process's pages without a fault. Copying such a page and
// dropping it would lose that write. For the pager's thread.
#pragma once

#include <cstdint>

#include "core/base/units.h"

namespace farheap {

class PinWatch {
 public:
  // The hazard that is named last. A ring alone pins nothing, but may at any moment pin what is writable.
  static inline const char* const kRing = "an io_uring";

  // What may be pinning pages, in a few words, or null. `announced` counts the descriptors for that which the
  // process has made through libc. It looks again when that changes, and otherwise as often as costs little.
  const char* hazard(int process_directory, std::uint64_t announced);
  std::uint64_t announced() const { return announced_; }

 private:
  const char* look(int process_directory) const;

  std::uint64_t announced_ = 0;
  Instant next_look_{};
  const char* hazard_ = nullptr;
};

}  // namespace farheap
