// Buffers that the program registers with a device or a ring. For any thread.
#pragma once

#include <sys/uio.h>

#include <span>

namespace farheap {

// Keeps them present until the kernel has pinned them. Linux 6.1 fails, rather than faults, on an absent
// page.
class KeptForPinning {
 public:
  explicit KeptForPinning(std::span<const iovec> buffers);
  KeptForPinning(const KeptForPinning&) = delete;
  ~KeptForPinning();

 private:
  std::span<const iovec> buffers_;
};

}  // namespace farheap
