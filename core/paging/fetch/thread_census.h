// How many of a program's threads have faulted lately. Each may be following streams of its own.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <utility>

namespace farheap {

class ThreadCensus {
 public:
  // Threads whose ids differ by a multiple of this count as one.
  static constexpr std::size_t kMaxThreads = 256;

  void on_fault(std::uint32_t thread) {
    count_ += seen_[thread % kMaxThreads] ? 0 : 1;
    seen_.set(thread % kMaxThreads);
    if (++faults_ % kFaultsPerRound != 0) return;
    last_count_ = std::exchange(count_, 0);
    seen_.reset();
  }

  std::size_t threads() const { return std::max({count_, last_count_, std::size_t{1}}); }

 private:
  static constexpr std::uint64_t kFaultsPerRound = 8 * kMaxThreads;

  std::bitset<kMaxThreads> seen_;
  std::size_t count_ = 0;
  std::size_t last_count_ = 0;
  std::uint64_t faults_ = 0;
};

}  // namespace farheap
