#include "core/paging/neighbours.h"

#include "core/base/random.h"

namespace farheap {
namespace {

constexpr std::uint64_t kControlOdds = 16;
// A page that comes with others, and pushes one out, costs about this fraction of a fault of its own.
constexpr std::uint64_t kPagesPerFault = 3;
constexpr std::uint64_t kMemoryPages = 1024;

}  // namespace

bool Neighbours::paying() const { return wanted_ * kPagesPerFault > offered_; }

bool Neighbours::on_fault(Page page, std::uint64_t candidates) {
  const Page cluster = page / kClusterPages + 1;  // Zero marks an unused place.
  if (std::ranges::find(watched_, cluster) != watched_.end()) {
    wanted_ = std::min(wanted_ + 1, offered_);
    return false;
  }
  if (candidates == 0) return false;
  if (!Random{++faults_}.one_in(kControlOdds)) return paying();

  watched_[next_watched_++ % kWatchedClusters] = cluster;
  offered_ += candidates;
  if (offered_ > kMemoryPages) {
    offered_ /= 2;
    wanted_ /= 2;
  }
  return false;
}

}  // namespace farheap
