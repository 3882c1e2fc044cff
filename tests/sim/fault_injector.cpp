#include "tests/sim/fault_injector.h"

#include <utility>

#include "core/store/slots/slot_map.h"

namespace farheap::sim {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

// By then the store has had every chance to notice a crash, so its count of degraded bytes can be believed.
constexpr Duration kTimeToNotice = seconds{2};

}  // namespace

FaultInjector::FaultInjector(Scenario scenario, std::uint64_t seed, Cluster& cluster)
    : scenario_(scenario), random_(seed), cluster_(cluster) {
  const bool needs_copies = scenario == Scenario::kCrashes || scenario == Scenario::kRot;
  options_.redundancy = needs_copies ? 2 + random_.below(2) : (random_.one_in(2) ? 1 : 1 + random_.below(3));
  options_.timeout = scenario == Scenario::kHarsh ? seconds{2} : seconds{60};
  options_.record_bytes = cluster.record_bytes();
  options_.first_slab_pages = SlotMap::kGroupSlots << random_.below(3);
  options_.seed = random_.next();
  if (may_lack_room() && random_.one_in(3)) options_.remote_max_bytes = (1 + random_.below(6)) * kMiB;

  node_count_ = options_.redundancy + random_.below(2);
  if (scenario == Scenario::kCrashes) node_count_ += options_.redundancy - 1;
  for (std::size_t index = 0; index < node_count_; ++index) cluster.add(make_node());
  if (may_lack_room() && random_.one_in(2)) {
    ModelNode spill = make_node();
    spill.standing = random_.one_in(4) ? Standing::kStandby : Standing::kSpill;
    cluster.add(spill);
  }
}

ModelNode FaultInjector::make_node() {
  ModelNode node{.host = 1 + random_.below(3)};
  if (may_lack_room() && !random_.one_in(4)) node.capacity_bytes = random_.below(5 * kMiB);
  if (!random_.one_in(3)) node.latency = up_to(microseconds{random_.one_in(4) ? 2000 : 100});
  if (random_.one_in(2)) node.limits.max_in_flight = 2 + random_.below(30);
  if (random_.one_in(2)) node.limits.max_segments = 1 + random_.below(8);
  if (random_.one_in(4)) node.limits.max_instruction_bytes = (2 + random_.below(30)) * kPageBytes;
  node.limits.needs_registration = random_.one_in(4);
  return node;
}

void FaultInjector::strike(const RemoteCounters& counters) {
  const std::size_t node = random_.below(node_count_);
  switch (scenario_) {
    case Scenario::kCalm: break;
    case Scenario::kOutages:
      if (random_.one_in(4) && node_count_ > options_.redundancy) drain(node);
      interrupt(node);
      break;
    case Scenario::kCrashes: crash_survivably(counters); break;
    case Scenario::kRot: corrupt(0); break;
    case Scenario::kFull:
      if (random_.one_in(4)) drain(node);
      cluster_[random_.below(cluster_.size())].fails_writes = random_.one_in(4);
      break;
    case Scenario::kHarsh:
      interrupt(node);
      if (random_.one_in(8)) drain(node);
      if (random_.one_in(8)) corrupt(node);
      if (random_.one_in(8)) {
        has_destroyed_ = true;
        cluster_.crash(node, up_to(seconds{5}));
      }
      break;
  }
}

void FaultInjector::interrupt(std::size_t node) {
  const Duration length =
      random_.one_in(2) ? up_to(milliseconds{2}) : up_to(seconds{random_.one_in(4) ? 8 : 1});
  has_destroyed_ |= scenario_ == Scenario::kHarsh;  // An outage may outlast its short timeout.
  ModelNode& model = cluster_[node];
  has_hidden_a_node_ |= !model.has_session;
  switch (random_.below(5)) {
    case 0: model.silent_until = std::max(model.silent_until, cluster_.now() + length); break;
    case 1: model.latency = up_to(milliseconds{random_.one_in(2) ? 100 : 1}); break;
    case 2: model.reads_to_corrupt = 1; break;
    default: cluster_.cut(node, random_.one_in(2), random_.one_in(2) ? Duration{} : length);
  }
}

void FaultInjector::drain(std::size_t node) {
  if (draining_) {
    cluster_.set_standing(*std::exchange(draining_, std::nullopt), Standing::kActive);
  } else {
    draining_ = node;
    cluster_.set_standing(node, Standing::kDraining);
  }
}

void FaultInjector::crash_survivably(const RemoteCounters& counters) {
  if (cluster_.now() - crashed_at_ < kTimeToNotice || counters.degraded_bytes.get() > 0) return;
  crashed_at_ = cluster_.now();
  has_destroyed_ = true;
  for (unsigned count = 1 + random_.below(options_.redundancy - 1); count > 0; --count) {
    cluster_.crash(random_.below(node_count_), up_to(kTimeToNotice / 2));
  }
}

void FaultInjector::corrupt(std::size_t node) {
  has_destroyed_ = true;
  cluster_[node].writes_to_corrupt += 4;
  cluster_[node].reads_to_corrupt += 4;
}

void FaultInjector::clear() {
  for (std::size_t index = 0; index < cluster_.size(); ++index) cluster_[index].fails_writes = false;
}

}  // namespace farheap::sim
