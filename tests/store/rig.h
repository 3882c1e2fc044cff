// A Store on model nodes, with a driver. One thread.
#pragma once

#include <algorithm>
#include <optional>

#include "core/store/store.h"
#include "tests/sim/cluster.h"
#include "tests/sim/fault_injector.h"
#include "tests/store/store_driver.h"

namespace farheap::sim {

class Rig final : public StoreDriver {
 public:
  explicit Rig(const std::vector<ModelNode>& nodes, const StoreOptions& options = {})
      : store_(options, cluster, counters) {
    for (const ModelNode& node : nodes) cluster.add(node);
    store_.poll(now(), {});
  }

  // With the nodes and options that the seed gives.
  Rig(Scenario scenario, std::uint64_t seed)
      : cluster(seed, seed % 3 == 0),
        injector(std::in_place, scenario, seed, cluster),
        store_(injector->store_options(), cluster, counters) {
    store_.poll(now(), {});
  }

  Store& store() override { return store_; }
  Instant now() override { return cluster.now(); }

  void pass(Duration time) {
    const Instant end = now() + time;
    run_until([&] { return now() >= end; });
  }

  // The message with which `action` ends the process, or nothing.
  static std::string death_in(const std::function<void()>& action) {
    try {
      action();
    } catch (const Death& death) {
      return death.what();
    }
    return "";
  }

  const std::vector<std::string>& messages = capture_messages();
  Cluster cluster{1, false};
  std::optional<FaultInjector> injector;
  RemoteCounters counters;

 private:
  void wait() override {
    if (!store_.arm() || cluster.has_news()) return cluster.advance_to(now());
    const Instant tick = now() + std::chrono::milliseconds{100};
    cluster.advance_to(std::min({cluster.next_activity(), store_.next_deadline(), tick}));
  }

  Store store_;
};

inline std::vector<ModelNode> plain_nodes(std::size_t count) { return std::vector<ModelNode>(count); }

inline bool mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace farheap::sim
