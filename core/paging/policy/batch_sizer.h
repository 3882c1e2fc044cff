// How much background work to do at a time. Large batches are cheap by the page, but a fault that comes
// in the middle of one waits for its end.
#pragma once

#include <algorithm>
#include <cstdint>

namespace farheap {

class BatchSizer {
 public:
  constexpr BatchSizer(std::uint64_t smallest, std::uint64_t largest)
      : smallest_(smallest), largest_(largest), size_(smallest) {}

  constexpr std::uint64_t size() const { return size_; }

  // After each batch: doubles while work is left over, and halves when it is not and a thread was waiting.
  constexpr void adapt(bool backlog, bool thread_waiting) {
    if (backlog) {
      size_ = std::min(2 * size_, largest_);
    } else if (thread_waiting) {
      size_ = std::max(size_ / 2, smallest_);
    }
  }

 private:
  std::uint64_t smallest_;
  std::uint64_t largest_;
  std::uint64_t size_;
};

}  // namespace farheap
