// Four threads, as far as one can tell that waits for them: the indices of a loop are done in any order.
#pragma once

#include <numeric>
#include <vector>

#include "core/base/random.h"
#include "core/base/workers.h"

namespace farheap::sim {

class ModelWorkers final : public Workers {
 public:
  // They are the calling thread's while they last.
  ModelWorkers(Random& random, std::uint64_t& shared_loops) : random_(random), shared_loops_(shared_loops) {
    current = this;
  }
  ModelWorkers(const ModelWorkers&) = delete;
  ~ModelWorkers() override { current = nullptr; }

  std::size_t width() const override { return 4; }
  void run(std::size_t count, Duration /*work*/, const IndexTask& task) override {
    shared_loops_ += count > 1 ? 1 : 0;
    std::vector<std::size_t> left(count);
    std::iota(left.begin(), left.end(), 0);
    for (; !left.empty(); left.pop_back()) {
      std::swap(left.back(), left[random_.below(left.size())]);
      task(left.back());
    }
  }

 private:
  Random& random_;
  std::uint64_t& shared_loops_;
};

}  // namespace farheap::sim
