// Measures the path to one node from the transfers that it carries anyway. Whatever else keeps this host busy
// only adds to a time, so the best of several is believed. Only the store's thread calls it.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "core/store/path.h"

namespace farheap {

class PathMeter {
 public:
  void on_demand_read(Instant posted_at, Instant now) {
    quickest_ = std::min(quickest_, now - posted_at);
    if (++reads_ % kReadsPerSample != 0) return;
    latency_ += (std::exchange(quickest_, Duration::max()) - latency_) / (reads_ == kReadsPerSample ? 1 : 4);
  }

  void on_bulk_piece(std::size_t pages, Instant posted_at, Instant now) {
    const Instant began = std::max(posted_at + latency_, std::exchange(last_piece_at_, now));
    if (pages < kLeastPiecePages) return;
    busy_ += std::max(now - began, Duration{});
    if ((pages_ += static_cast<std::int64_t>(pages)) < kPagesPerSample) return;
    page_times_[samples_++ % page_times_.size()] = std::exchange(busy_, {}) / std::exchange(pages_, 0);
  }

  // Until pages are read, a path is taken to be as long as others of its bandwidth are.
  Path path() const {
    if (samples_ == 0) return {.latency = latency_};
    const Duration page_time =
        *std::min_element(page_times_.begin(), page_times_.begin() + std::min(samples_, page_times_.size()));
    return {reads_ >= kReadsPerSample ? latency_ : kUsualPagesInFlight * page_time, page_time, true};
  }

 private:
  static constexpr std::uint64_t kReadsPerSample = 8;
  static constexpr std::size_t kLeastPiecePages = 4;
  static constexpr std::int64_t kPagesPerSample = 512;
  static constexpr int kUsualPagesInFlight = 16;

  Duration latency_{};
  Duration quickest_ = Duration::max();
  std::uint64_t reads_ = 0;
  std::array<Duration, 8> page_times_{};
  std::size_t samples_ = 0;
  Duration busy_{};
  std::int64_t pages_ = 0;
  Instant last_piece_at_;
};

}  // namespace farheap
