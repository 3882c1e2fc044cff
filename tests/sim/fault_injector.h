// Builds a run's nodes from its seed, and makes things go wrong with them. One thread.
#pragma once

#include <optional>

#include "core/stats/counters.h"
#include "core/store/store_options.h"
#include "tests/sim/cluster.h"

namespace farheap::sim {

// In every scenario but the last, the faults stay within what farheap promises to survive.
enum class Scenario : std::uint8_t {
  kCalm,
  kOutages,  // Breaks, stalls, slowness, bits flipped on their way back, and drains.
  kCrashes,  // Fewer nodes at a time than there are copies.
  kRot,      // One node corrupts what it keeps, and there are other copies.
  kFull,     // Small nodes, a small FARHEAP_REMOTE_MAX, a spill directory, and writes that fail.
  kHarsh,    // Anything at any time. The process may end, with the message.
};
inline constexpr unsigned kScenarios = 6;

class FaultInjector {
 public:
  FaultInjector(Scenario scenario, std::uint64_t seed, Cluster& cluster);

  const StoreOptions& store_options() const { return options_; }
  // Something happens, or nothing.
  void strike(const RemoteCounters& counters);
  // Nothing more goes wrong.
  void clear();

  bool may_lose_pages() const { return scenario_ == Scenario::kHarsh && has_destroyed_; }
  bool has_destroyed() const { return has_destroyed_; }
  bool may_lack_room() const { return scenario_ == Scenario::kFull || scenario_ == Scenario::kHarsh; }
  // An outage is waited out only if the node has been reached before.
  bool may_warn() const { return may_lack_room() || has_hidden_a_node_; }
  const std::optional<std::size_t>& draining() const { return draining_; }

 private:
  ModelNode make_node();
  Duration up_to(Duration most) { return Duration(random_.below(most.count())); }
  void interrupt(std::size_t node);
  void drain(std::size_t node);
  void crash_survivably(const RemoteCounters& counters);
  void corrupt(std::size_t node);

  Scenario scenario_;
  Random random_;
  Cluster& cluster_;
  StoreOptions options_;
  std::size_t node_count_ = 0;  // The spill directory, if any, comes after them.
  std::optional<std::size_t> draining_;
  Instant crashed_at_;
  bool has_destroyed_ = false;
  bool has_hidden_a_node_ = false;
};

}  // namespace farheap::sim
