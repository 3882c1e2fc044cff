// Small helpers of the pool's benchmark. Failures throw.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "transport/os/socket.h"

namespace farheap::testing {

template <typename T>
T must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error{result.status().message()};
  return std::move(*result);
}

inline void must(const Status& status) {
  if (!status.ok()) throw std::runtime_error{status.message()};
}

inline SocketAddress loopback(std::uint16_t port) {
  return must(resolve({.host = "127.0.0.1", .port = port})).front();
}

class Samples {
 public:
  void add(Duration sample) { samples_.insert(std::ranges::upper_bound(samples_, sample), sample); }
  Duration percentile(std::size_t percent) const {
    return samples_.at((samples_.size() - 1) * percent / 100);
  }
  Duration median() const { return percentile(50); }
  std::size_t size() const { return samples_.size(); }

 private:
  std::vector<Duration> samples_;
};

}  // namespace farheap::testing
