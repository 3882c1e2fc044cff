// One run of a job: real pagers and a real store, under model processes with model memory, on a faulty model
// network. Everything follows from the seed. A broken promise throws Violation. One thread.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "core/paging/pager.h"
#include "core/store/store.h"
#include "core/store/tier/tiered_store.h"
#include "tests/sim/fault_injector.h"
#include "tests/sim/model_memory.h"

namespace farheap::sim {

// Bugs that a test plants around the product, to show that the simulator finds such things.
struct Plant {
  std::function<std::unique_ptr<PageStore>(TieredStore& real)> store;
  std::function<std::unique_ptr<PageStore>(PageStore& real)> below_tier;
  std::function<std::unique_ptr<TierHost>()> tier_host;
  std::function<std::unique_ptr<ModelMemory>(const ModelMemory::Parts&)> memory;
  std::function<void(ModelNode&)> node;
  std::uint64_t extra_limit_pages = 0;  // Pagers are told of a higher limit than is checked.
};

// What happened in one run or many, to show that they did something.
struct Tally {
  std::uint64_t pages_written = 0;
  std::uint64_t pages_fetched = 0;
  std::uint64_t pages_prefetched = 0;
  std::uint64_t tier_hits = 0;
  std::uint64_t bundled_bytes = 0;  // As each run began to read everything back.
  std::uint64_t checksum_failures = 0;
  std::uint64_t reconnections = 0;
  std::uint64_t spills = 0;
  std::uint64_t forks = 0;
  std::uint64_t recalls = 0;
  std::uint64_t changes_during_reads = 0;
  std::uint64_t shared_loops = 0;
  std::uint64_t searches_ahead = 0;
  std::uint64_t drains = 0;
  std::uint64_t deaths = 0;
  std::uint64_t nanoseconds = 0;
  Setbacks setbacks;

  bool operator==(const Tally&) const = default;
};

class Simulation final : private Clock {
 public:
  static constexpr std::size_t kMaxProcesses = 4;
  static constexpr Duration kMaxWait = std::chrono::seconds{200};

  explicit Simulation(std::uint64_t seed, const Plant& plant = {});
  ~Simulation() override;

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

  struct Process {
    enum class Life : std::uint8_t { kRunning, kEnding, kUnmapped };

    bool is_running() const { return life == Life::kRunning; }
    void set_mode(Pager::Mode next) {
      pager->set_mode(mode = next);
      has_news = true;
    }

    std::size_t seat = 0;  // Which eviction buffers are its own.
    PagingCounters counters;
    std::unique_ptr<ModelMemory> memory;
    std::unique_ptr<Pager> pager;
    std::vector<Thread> threads;
    std::vector<Page> faults;  // Not yet read by the agent.
    Life life = Life::kRunning;
    Pager::Mode mode = Pager::Mode::kPaging;
    bool has_news = true;  // Its pager has been told something since its last turn.
    bool is_in_turn = false;
    bool is_excused = false;  // It had a reason to pass its limit, and has not been under it since.
  };

  Instant now() override { return cluster_.now(); }

  // In simulation.cpp: processes and their threads, from start to end.
  Process& start_process(const Process* parent);
  void end_process(Process& process);
  void reap();
  void live();
  bool run_threads();
  bool run_thread(Process& process, Thread& thread);
  bool touch(Process& process, Thread& thread);
  void read_everything(Process& process);
  void wind_down();

  // In agent.cpp: the loop that drives the pagers, and its checks.
  void tick(bool program_waits);
  void wait_until(const std::function<bool()>& condition);
  void run_helper(Process& process);
  bool turn();
  void tell_news(Process& process);
  void follow_loss(Process& process);
  void check_may_sleep();
  void check_room();
  void check_tier();
  void check_limit(Process& process);

  // In program.cpp: what a process does beside reading and writing.
  void act(Process& process);
  PageRange some_pages(std::uint64_t most);
  // The threads of every process go on meanwhile.
  void run_until(const std::function<bool()>& condition);
  void run_for(Duration time);
  void run_briefly();
  void await_helper(Process& process);
  void change_mappings(Process& process, const std::function<void()>& change);
  void map(Process& process, PageRange range);
  void unmap(Process& process, PageRange range);
  void discard(Process& process, PageRange range);
  void remap(Process& process, PageRange from, Page to);
  void change_traits(Process& process, PageRange range, Traits set, Traits clear);
  void fork(Process& parent);
  void recall(Process& process);
  void occupy_helper(Process& process);
  void close_room();

  Plant plant_;
  Random random_;
  const std::vector<std::string>& messages_ = capture_messages();
  Cluster cluster_;
  FaultInjector injector_;
  RemoteCounters counters_;
  std::optional<TieredStore> lasting_tier_;  // A channel may read its buffers until the store is gone.
  Store store_;
  std::unique_ptr<PageStore> planted_below_tier_;
  std::unique_ptr<TierHost> tier_host_;
  TieredStore& tier_;
  std::unique_ptr<PageStore> planted_store_;
  PageStore& pagers_store_ = planted_store_ != nullptr ? *planted_store_ : tier_;
  std::unique_ptr<TransferPool> transfers_;
  JobRoom room_;
  std::uint64_t limit_pages_;
  std::uint64_t pager_limit_bytes_;
  PageRange window_;  // Where every process has its heap.
  std::uint64_t helper_works_one_in_;

  std::list<Process> processes_;
  Tally* tally_ = nullptr;
  std::uint64_t accesses_ = 0;
  Instant alarm_;
  Instant out_of_room_since_ = kNever;
  bool has_warned_ = false;
  bool agent_awake_ = true;
};

}  // namespace farheap::sim
