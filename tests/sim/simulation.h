// One run of the real pager and store under a model program, on model memory and a faulty model network.
// Everything follows from the seed. A broken promise throws Violation. One thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/paging/pager.h"
#include "core/store/store.h"
#include "tests/sim/fault_injector.h"
#include "tests/sim/model_memory.h"

namespace farheap::sim {

// Bugs that a test plants around the product, to show that the simulator finds such things.
struct Plant {
  std::function<std::unique_ptr<PageStore>(PageStore& real)> store;
  std::function<std::unique_ptr<ModelMemory>(PageRange window)> memory;
  std::function<void(ModelNode&)> node;
  std::uint64_t extra_limit_pages = 0;  // The pager is told of a higher limit than is checked.
  bool forks_without_freezing = false;
};

// What happened in one run or many, to show that they did something.
struct Tally {
  std::uint64_t pages_written = 0;
  std::uint64_t pages_fetched = 0;
  std::uint64_t pages_prefetched = 0;
  std::uint64_t checksum_failures = 0;
  std::uint64_t reconnections = 0;
  std::uint64_t spills = 0;
  std::uint64_t forks = 0;
  std::uint64_t drains = 0;
  std::uint64_t deaths = 0;
  std::uint64_t nanoseconds = 0;

  bool operator==(const Tally&) const = default;
};

class Simulation final : private Clock {
 public:
  explicit Simulation(std::uint64_t seed, const Plant& plant = {});

  void run(Tally& tally);

 private:
  struct Thread {
    Page page = 0;
    std::int64_t stride = 0;  // Zero for random access.
    std::uint64_t accesses_left = 0;
    std::uint64_t writes_one_in = 1;
    bool blocked = false;
    Instant blocked_since;
  };

  struct Kin {
    Relative relative;
    std::set<Fingerprint> pages;
    bool is_parent = false;
  };

  Instant now() override { return cluster_.now(); }

  // In simulation.cpp: the threads, the pager's loop and the checks.
  void live(Tally& tally);
  bool run_thread(Thread& thread);
  bool touch(Thread& thread);
  void tick(bool program_waits);
  void wait_until(const std::function<bool()>& condition);
  void rest(Duration time);
  void check_may_sleep();
  void check_limit();
  void read_everything();
  void wind_down(Tally& tally);

  // In program.cpp: what the program does beside reading and writing.
  void act(Tally& tally);
  PageRange some_pages(std::uint64_t most);
  void once_settled(PageRange range, const std::function<void()>& change);
  void while_paused(const std::function<bool()>& ready, const std::function<void()>& change);
  void map(PageRange range);
  void unmap(PageRange range);
  void discard(PageRange range);
  void remap(PageRange from, Page to);
  void change_traits(PageRange range, Traits set, Traits clear);
  void fork(Tally& tally);
  void enter_child(Kin& parent);
  void let_parents_write();
  void end_relative(std::size_t index);

  Plant plant_;
  Random random_;
  const std::vector<std::string>& messages_ = capture_messages();
  Cluster cluster_;
  FaultInjector injector_;
  std::unique_ptr<Counters> counters_ = std::make_unique<Counters>();
  Store store_;
  std::unique_ptr<PageStore> planted_store_;
  std::uint64_t limit_pages_;
  std::uint64_t pager_limit_bytes_;
  std::unique_ptr<ModelMemory> memory_;
  ModelCrew crew_;
  RangeMap ranges_;
  Pager pager_;

  std::vector<Thread> threads_;
  std::vector<Page> faults_;  // Not yet read by the pager.
  std::vector<Kin> kin_;
  std::uint64_t accesses_ = 0;
  Instant rest_until_;
  Instant out_of_room_since_ = kNever;
  bool pager_awake_ = true;
  bool paused_ = false;
  std::uint64_t excused_pages_ = 0;  // How many may be present, if that is more than the limit.
};

}  // namespace farheap::sim
