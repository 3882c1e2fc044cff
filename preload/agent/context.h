// What the processes of a job share in the agent, and what those of one pager thread do.
#pragma once

#include <atomic>

#include "core/budget/job_room.h"
#include "core/paging/host.h"
#include "core/paging/transfer_pool.h"
#include "core/stats/published.h"
#include "core/store/tier/tiered_store.h"
#include "preload/agent/kernel/shared_file.h"
#include "preload/agent/stats/messenger.h"
#include "preload/agent/workers/team.h"
#include "transport/os/poller.h"

namespace farheap {

class Process;

// What a descriptor in the agent's poller is. Its token is this, and whose it is.
enum class Source : std::uint8_t { kWakeup, kListener, kCaller, kFaults, kHelper, kProgram, kRequests };

constexpr std::uint64_t token_for(Source source, std::uint64_t id) {
  return id << 8 | static_cast<std::uint8_t>(source);
}
constexpr Source source_in(std::uint64_t token) { return static_cast<Source>(token & 0xff); }
constexpr std::uint64_t id_in(std::uint64_t token) { return token >> 8; }

// A descriptor that is in the poller while this holds it. Closing would not take it out, since a helper may
// have it open too.
class Watched {
 public:
  Watched() = default;
  Watched(Poller& poller, Descriptor descriptor, std::uint64_t token)
      : poller_(poller.add(descriptor.get(), EPOLLIN, token).ok() ? &poller : nullptr),
        descriptor_(std::move(descriptor)) {}
  Watched(Watched&& other) noexcept { *this = std::move(other); }
  Watched& operator=(Watched&& other) noexcept {
    std::swap(poller_, other.poller_);
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Watched() { stop(); }

  int get() const { return descriptor_.get(); }
  bool is_watched() const { return poller_ != nullptr; }
  // The descriptor stays open.
  void stop() {
    if (poller_ != nullptr) std::exchange(poller_, nullptr)->remove(descriptor_.get());
  }
  Descriptor release() {
    stop();
    return std::move(descriptor_);
  }

 private:
  Poller* poller_ = nullptr;
  Descriptor descriptor_;
};

// Any thread.
struct JobCommons {
  PublishedJob& published() const { return *reinterpret_cast<PublishedJob*>(statistics.mapping.data()); }
  // The part of the agent's `total_ns` that no thread has charged to its processes yet.
  std::uint64_t take_cpu_ns(std::uint64_t total_ns) {
    std::uint64_t before = charged_cpu_ns.load();
    while (before < total_ns && !charged_cpu_ns.compare_exchange_weak(before, total_ns)) continue;
    return total_ns - std::min(total_ns, before);
  }

  SharedFile statistics;
  Descriptor device;  // /dev/userfaultfd, for fork children that have lost the right to open it.
  bool shares_pagemaps = false;
  Messenger messenger;
  ThreadAllowance threads;
  std::atomic<std::size_t> open_processes{0};
  std::atomic<std::uint64_t> charged_cpu_ns{0};
};

// For one pager thread.
class JobContext : public Clock {
 public:
  // For a fork. The job owns the new process, which has no pager yet.
  virtual Result<Process*> add_child_of(const Process& parent) = 0;
  // Whether writes to memory that fork has shared, with so much more of it, could outrun the budget.
  virtual bool must_throttle(std::uint64_t more_shared_bytes) const = 0;
  virtual bool has_room_for(std::uint64_t bytes) const = 0;
  // The budget must be divided anew.
  virtual void on_claims_changed() = 0;
  virtual void plan_now() = 0;
  // Brings every process's processor time up to date. Returns how much they have all done since the last
  // call.
  virtual std::uint64_t share_out_cpu_time() = 0;

  JobCommons& commons;
  Poller poller;
  JobRoom room;
  TierAccount& tier;
  TransferPool transfers;

 protected:
  JobContext(JobCommons& job, Poller own_poller, TieredStore& store, std::span<std::byte> frames)
      : commons(job), poller(std::move(own_poller)), tier(store.account()), transfers(store, frames) {}
};

}  // namespace farheap
