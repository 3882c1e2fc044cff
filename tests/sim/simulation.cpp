#include "tests/sim/simulation.h"

#include <algorithm>

#include "tests/sim/model_workers.h"

namespace farheap::sim {
namespace {

constexpr std::uint64_t kMinLimitPages = 320;
constexpr std::uint64_t kHeapPerLimit = 2;
constexpr std::uint64_t kAccesses = 2500;
constexpr std::uint64_t kAccessesPerAction = 50;
constexpr std::uint64_t kAccessesPerStrike = 200;
constexpr std::uint64_t kMaxThreads = 4;

std::span<std::byte> fetch_frames() {
  alignas(kPageBytes) static std::array<std::byte, TransferPool::kFrames * kPageBytes> frames;
  return frames;
}

std::span<std::byte> evict_frames(std::size_t seat) {
  using Frames = std::array<std::byte, Evictor::kFrames * kPageBytes>;
  alignas(kPageBytes) static std::array<Frames, Simulation::kMaxProcesses> frames;
  return frames.at(seat);
}

PageRange place_window(std::uint64_t pages, Random& random) {
  const Page begin = (Page{1} << 30) - random.below(2 * pages);
  return {begin, begin + pages};
}

}  // namespace

Simulation::Simulation(std::uint64_t seed, const Plant& plant)
    : plant_(plant),
      random_(seed),
      cluster_(random_.next(), seed % 5 == 0),
      injector_(static_cast<Scenario>(seed % kScenarios), random_.next(), cluster_),
      store_(injector_.store_options(), cluster_, counters_),
      planted_below_tier_(plant.below_tier ? plant.below_tier(store_) : nullptr),
      tier_host_(plant.tier_host ? plant.tier_host() : std::make_unique<ModelTierHost>()),
      tier_(lasting_tier_.emplace(plant.below_tier ? *planted_below_tier_ : store_,
                                  static_cast<When>(seed / kScenarios % 3), *tier_host_, fingerprint_key(),
                                  counters_)),
      planted_store_(plant.store ? plant.store(tier_) : nullptr),
      transfers_(std::make_unique<TransferPool>(pagers_store_, fetch_frames())),
      limit_pages_(kMinLimitPages + random_.below(kMinLimitPages / 2)),
      pager_limit_bytes_((limit_pages_ + plant.extra_limit_pages) * kPageBytes),
      window_(place_window(kHeapPerLimit * limit_pages_, random_)),
      helper_works_one_in_(1 + random_.below(4)) {
  for (std::size_t node = 0; plant.node && node < cluster_.size(); ++node) plant.node(cluster_[node]);
}

// A violation leaves pagers with transfers under way, which may not be destroyed.
Simulation::~Simulation() {
  for (Process& process : processes_) {
    if (process.pager == nullptr || process.pager->is_quiet()) continue;
    [[maybe_unused]] const Pager* const abandoned = process.pager.release();
  }
}

void Simulation::run(Tally& tally) {
  tally_ = &tally;
  std::optional<ModelWorkers> workers;
  if (random_.one_in(2)) workers.emplace(random_, tally.shared_loops);
  const Instant start = now();
  try {
    live();
    tally.bundled_bytes += tier_.account().node_bytes + tier_.account().disk_bytes;
    for (Process& process : processes_) read_everything(process);
    wind_down();
  } catch (const Death& death) {
    throw Violation(std::string("the agent ended: ") + death.what());
  }
  require(messages_.size() <= 3, "a warning was given more than once");
  tally.checksum_failures += counters_.checksum_failures.get();
  tally.reconnections += counters_.reconnections.get();
  tally.nanoseconds += (now() - start).count();
}

Simulation::Process& Simulation::start_process(const Process* parent) {
  std::size_t seat = 0;
  while (std::ranges::find(processes_, seat, &Process::seat) != processes_.end()) ++seat;
  Process& process = processes_.emplace_back();
  process.seat = seat;
  const ModelMemory::Parts model{window_, evict_frames(seat), random_, tally_->setbacks};
  process.memory = plant_.memory ? plant_.memory(model) : std::make_unique<ModelMemory>(model);
  const PagerParts parts{.memory = *process.memory,
                         .transfers = *transfers_,
                         .room = room_,
                         .tier = tier_.account(),
                         .clock = *this,
                         .key = fingerprint_key(),
                         .counters = process.counters,
                         .evict_frames = model.frames};
  process.pager = parent != nullptr ? std::make_unique<Pager>(parts, *parent->pager)
                                    : std::make_unique<Pager>(parts, pager_limit_bytes_);
  process.threads.resize(1 + random_.below(kMaxThreads));
  store_.set_process_count(processes_.size());
  return process;
}

// At any moment, as by a signal. The agent unmaps everything once the helper has answered.
void Simulation::end_process(Process& process) {
  if (!process.is_running()) return;
  process.life = Process::Life::kEnding;
  process.memory->is_changing = true;
  process.faults.clear();
  process.set_mode(Pager::Mode::kPaused);
}

void Simulation::reap() {
  const std::size_t ended = processes_.remove_if([this](const Process& process) {
    if (process.life != Process::Life::kUnmapped || !process.pager->is_quiet()) return false;
    const PagingCounters& counters = process.counters;
    require(counters.remote_bytes.get() + counters.spilled_bytes.get() + counters.far_bytes.get() +
                    counters.resident_bytes.get() ==
                0,
            "a process that has ended still counts pages");
    tally_->pages_written += counters.pages_written.get();
    tally_->pages_fetched += counters.pages_fetched.get();
    tally_->tier_hits += counters.tier_hits.get();
    tally_->pages_prefetched += counters.pages_prefetched.get();
    return true;
  });
  if (ended > 0) store_.set_process_count(processes_.size());
}

void Simulation::live() {
  Process& first = start_process(nullptr);
  first.threads.front() = {.page = window_.begin, .stride = 1, .accesses_left = window_.size()};
  map(first, window_);
  const auto has_survivor = [this] { return std::ranges::any_of(processes_, &Process::is_running); };
  while (accesses_ < kAccesses && has_survivor()) {
    const std::uint64_t before = accesses_;
    wait_until([&] { return run_threads() || !has_survivor(); });
    const std::uint64_t made = accesses_ - before;
    Process& actor = *std::next(processes_.begin(), static_cast<int>(random_.below(processes_.size())));
    if (random_.below(kAccessesPerAction) < made && actor.is_running()) act(actor);
    if (random_.below(kAccessesPerStrike) < accesses_ - before) injector_.strike(counters_);
    tick(false);
    reap();
  }
  tally_->spills += counters_.spilled_bytes.get() > 0 ? 1 : 0;
}

// Returns true if any made an access.
bool Simulation::run_threads() {
  bool progress = false;
  for (Process& process : processes_) {
    if (!process.is_running()) continue;
    for (Thread& thread : process.threads) progress |= run_thread(process, thread);
  }
  return progress;
}

// Returns true if it made an access.
bool Simulation::run_thread(Process& process, Thread& thread) {
  const std::uint64_t before = accesses_;
  for (std::uint64_t burst = 1 + random_.below(8); burst > 0; --burst) {
    if (thread.accesses_left == 0) {
      constexpr std::array<std::int64_t, 8> kStrides = {0, 0, 1, 1, 1, -1, 2, -3};
      thread = {.page = window_.begin + random_.below(window_.size()),
                .stride = kStrides[random_.below(kStrides.size())],
                .accesses_left = 1 + random_.below(300),
                .writes_one_in = 1 + random_.below(4)};
    }
    if (!touch(process, thread)) break;
    ++accesses_;
    --thread.accesses_left;
    const std::uint64_t step =
        thread.stride != 0 ? window_.size() + thread.stride : random_.below(window_.size());
    thread.page = window_.begin + (thread.page - window_.begin + step) % window_.size();
  }
  return accesses_ > before;
}

// Returns false if the thread must wait.
bool Simulation::touch(Process& process, Thread& thread) {
  ModelPage& page = (*process.memory)[thread.page];
  if (thread.blocked && !page.woken) {
    require(now() - thread.blocked_since < kMaxWait, "a thread hangs");
    if (random_.one_in(50))
      process.faults.push_back(thread.page);  // A signal makes the kernel report it again.
    return false;
  }
  thread.blocked = page.mapped && !page.present;
  if (thread.blocked) {
    thread.blocked_since = now();
    page.woken = false;
    process.faults.push_back(thread.page);
  } else if (page.mapped && random_.one_in(thread.writes_one_in)) {
    page.value = random_.one_in(20) ? 0 : random_.next() | 1;
  }
  return !thread.blocked;
}

void Simulation::read_everything(Process& process) {
  const auto finish_access = [&](Thread& thread) {
    wait_until([&] { return !process.is_running() || touch(process, thread); });
  };
  for (Thread& thread : process.threads) {
    if (thread.blocked) finish_access(thread);
  }
  for (Page page = window_.begin; page < window_.end; ++page) {
    Thread reader{.page = page, .writes_one_in = ~std::uint64_t{0}};
    finish_access(reader);
  }
}

// Once the weather clears: copies are rebuilt, a drain ends, freed memory goes back, and the agent rests.
void Simulation::wind_down() {
  injector_.clear();
  if (!injector_.may_lack_room()) {
    wait_until([&] { return counters_.degraded_bytes.get() == 0; });
    if (const std::optional<std::size_t> node = injector_.draining()) {
      wait_until([&] { return cluster_[*node].held.empty(); });
      ++tally_->drains;
    }
  }
  for (Process& process : processes_) end_process(process);
  wait_until([&] {
    reap();
    return processes_.empty();
  });
  require(transfers_->is_idle(), "transfers have leaked");
  const auto has_slots = [this] { return counters_.remote_bytes.get() + counters_.spilled_bytes.get() > 0; };
  // The tier may still be writing what it held.
  wait_until([&] { return !has_slots() || (!agent_awake_ && cluster_.next_activity() == kNever); });
  const TierAccount& tier = tier_.account();
  require(!has_slots() && tier.used_bytes + tier.table_bytes + tier.references + tier.offered_bytes == 0,
          "slots have leaked");
  if (injector_.may_lack_room()) return;
  wait_until([&] { return !agent_awake_ && !cluster_.has_requests() && store_.next_deadline() == kNever; });
  std::uint64_t kept_bytes = 0;
  for (std::size_t node = 0; node < cluster_.size(); ++node) {
    if (!cluster_[node].session_broken) kept_bytes += cluster_[node].used_bytes;
  }
  const StoreOptions& options = injector_.store_options();
  const std::uint32_t reserve =
      std::max<std::uint32_t>(options.first_slab_pages, Evictor::kMaxBufferPages / 2);
  require(kept_bytes <= options.redundancy * options.slab_bytes(4 * reserve),
          "empty slabs were not returned");
}

}  // namespace farheap::sim
