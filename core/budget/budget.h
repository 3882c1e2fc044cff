// Decides how much local memory each process of a job may keep, from what its caps have room for. Everything
// else that is charged to a cap comes first: shared memory, other processes, other jobs and the agent itself.
// One thread at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/units.h"

namespace farheap {

// A cgroup's limit, or the host's memory, at one moment.
struct CapReading {
  std::uint64_t cap_bytes = 0;
  std::uint64_t used_bytes = 0;   // What the kernel could not reclaim at once.
  std::uint64_t cache_bytes = 0;  // What it could.
  std::uint64_t major_faults = 0;
  bool is_host = false;
};

struct MemoryUse {
  std::uint64_t held_bytes = 0;
  std::uint64_t far_bytes = 0;
  std::uint64_t own_limit_bytes = 0;
  Duration quiet_for{};  // Since its last fault.
  bool can_evict = true;
};

struct Allowance {
  std::vector<std::uint64_t> limit_bytes;  // For each process.
  // What the job may grow by before the next plan. Negative while it is giving memory back.
  std::int64_t free_bytes = 0;
  std::int64_t cap_free_bytes = 0;  // The same by its caps alone.
  std::int64_t cap_room_bytes = 0;  // How far the tightest cap is below where we aim to keep it.
  std::uint64_t most_bytes = 0;     // What one process could have if it were alone.
  Duration good_for{};
};

class Budget {
 public:
  // `job_limit_bytes` is zero for none. When no page can be evicted, threads wait at a cap for `patience`.
  Budget(std::uint64_t job_limit_bytes, Duration patience)
      : job_limit_bytes_(job_limit_bytes), patience_(patience) {}

  // `caps` are the same ones each time. The answer lasts until the next call.
  const Allowance& plan(Instant now, std::span<const CapReading> caps, std::span<const MemoryUse> uses);

 private:
  // Room that is left for the page cache, without which a program thrashes on its own code.
  struct CacheRoom {
    void follow(Instant now, const CapReading& cap);

    std::uint64_t bytes = 0;
    std::uint64_t major_faults = UINT64_MAX;
    Instant changed_at{};
  };

  void divide(std::uint64_t budget_bytes, std::uint64_t floor_bytes, std::span<const MemoryUse> uses);
  bool can_shed(std::span<const MemoryUse> uses) const;

  std::uint64_t job_limit_bytes_;
  Duration patience_;
  std::vector<CacheRoom> cache_rooms_;
  Instant stuck_since_ = kNever;
  Allowance allowance_;
};

}  // namespace farheap
