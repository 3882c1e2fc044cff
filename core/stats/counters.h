// Live statistics: a process's paging, and its job's far memory. Each value has one writing thread and is
// read by any, even from another process through shared memory, so nothing here holds a pointer.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace farheap {

// Relaxed throughout: readers want a recent value, and order nothing by it.
class Counter {
 public:
  std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) { set(get() + amount); }
  void raise_to(std::uint64_t value) {
    if (value > get()) set(value);
  }

 private:
  std::atomic<std::uint64_t> value_{0};
};

// Eight buckets to each power of two, for values below 2^42.
struct Histogram {
  static constexpr std::size_t kSteps = 8;
  static constexpr std::size_t kBuckets = 40 * kSteps;

  static constexpr std::size_t bucket_of(std::uint64_t value) {
    if (value < kSteps) return value;
    const std::size_t shift = std::bit_width(value) - std::bit_width(kSteps);
    const std::size_t bucket = shift * kSteps + (value >> shift);
    return bucket < kBuckets ? bucket : kBuckets - 1;
  }
  // The smallest value that falls in `bucket`.
  static constexpr std::uint64_t floor_of(std::size_t bucket) {
    return bucket < kSteps ? bucket : (kSteps + bucket % kSteps) << (bucket / kSteps - 1);
  }
  void record(std::uint64_t value, std::uint64_t times = 1) { buckets[bucket_of(value)].add(times); }

  std::array<Counter, kBuckets> buckets;
};

struct PagingCounters {
  Counter local_limit_bytes;
  Counter local_bytes;  // Resident managed pages, and the pager's buffers and tables.
  Counter local_peak_bytes;
  Counter resident_bytes;  // Resident managed pages alone.
  Counter far_bytes;       // Managed pages that are not resident.
  Counter table_bytes;
  Counter tier_bytes;  // Its share of the compressed tier, which is part of `local_bytes`.
  Counter tier_peak_bytes;
  Counter tier_hits;
  Counter remote_bytes;  // Its slots on nodes, those that it shares with fork relatives included.
  Counter remote_peak_bytes;
  Counter spilled_bytes;
  Counter faults;        // On absent pages.
  Counter major_faults;  // Those that waited for a read.
  Counter pages_fetched;
  Counter pages_prefetched;
  Counter
      prefetch_hits;  // Prefetched pages that the program has reached: an estimate, from its later faults.
  Counter pages_evicted;
  Counter pages_written;
  Counter eviction_batches;
  Counter stall_ns;        // Summed over threads.
  Counter evicts_by_move;  // 1 on the MOVE route, 0 on the write-protect route.
  Histogram fault_latency_ns;
  // For each page fetched: how many pages were evicted between its own eviction and its return.
  Histogram refault_distance_pages;
};

// From the best to the worst.
enum class NodeState : std::uint8_t { kIdle, kUp, kFull, kDraining, kUnreachable, kLost };

struct NodeCounters {
  static constexpr std::size_t kMaxUrlBytes = 160;
  std::array<char, kMaxUrlBytes> url{};  // Null-terminated; set before `node_count` covers it.
  Counter state;                         // A NodeState.
  Counter used_bytes;
};

// Of one pager thread's store.
struct RemoteCounters {
  static constexpr std::size_t kMaxNodes = 64;
  Counter remote_bytes;  // Slots in use, counted once whatever the redundancy.
  Counter remote_peak_bytes;
  Counter spilled_bytes;
  Counter degraded_bytes;  // In slabs that have fewer copies than were asked for.
  Counter checksum_failures;
  Counter reconnections;
  Counter doorbells;
  Counter write_doorbells;
  Counter notifications;
  Counter pager_wakeups;
  Counter workers;  // That the thread has started.
  Counter wire_read_bytes;
  Counter wire_written_bytes;
  Counter pages_compressed;
  Counter compressed_bytes;  // What they came to.
  Counter node_count;
  std::array<NodeCounters, kMaxNodes> nodes;
};

}  // namespace farheap
