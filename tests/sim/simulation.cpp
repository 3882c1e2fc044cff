#include "tests/sim/simulation.h"

#include <algorithm>

namespace farheap::sim {
namespace {

using std::chrono::seconds;

constexpr std::uint64_t kMinLimitPages = 320;
constexpr std::uint64_t kHeapPerLimit = 2;
constexpr std::uint64_t kAccesses = 2500;
constexpr std::uint64_t kAccessesPerAction = 60;
constexpr std::uint64_t kAccessesPerStrike = 200;
constexpr std::uint64_t kMaxThreads = 4;
constexpr Duration kMaxStepTime = std::chrono::microseconds{20};
constexpr Duration kMaxWarningDelay = seconds{2};
constexpr Duration kMaxWait = seconds{200};
// A pager that always has more to do, while time crawls, is spinning.
constexpr std::uint64_t kMaxTicksPerWait = 200'000;

std::span<std::byte> frames(bool for_fetching) {
  alignas(kPageBytes) static std::array<std::byte, Fetcher::kFrameBytes> fetch;
  alignas(kPageBytes) static std::array<std::byte, Evictor::kFrameBytes> evict;
  return for_fetching ? std::span<std::byte>(fetch) : std::span<std::byte>(evict);
}

std::unique_ptr<ModelMemory> make_memory(const Plant& plant, std::uint64_t pages, Random& random) {
  const Page begin = (Page{1} << 30) - random.below(2 * pages);
  const PageRange window{begin, begin + pages};
  return plant.memory ? plant.memory(window) : std::make_unique<ModelMemory>(window);
}

}  // namespace

Simulation::Simulation(std::uint64_t seed, const Plant& plant)
    : plant_(plant),
      random_(seed),
      cluster_(random_.next(), seed % 5 == 0),
      injector_(static_cast<Scenario>(seed % kScenarios), random_.next(), cluster_),
      store_(injector_.store_options(), cluster_, counters_->remote),
      planted_store_(plant.store ? plant.store(store_) : nullptr),
      limit_pages_(kMinLimitPages + random_.below(kMinLimitPages / 2)),
      pager_limit_bytes_((limit_pages_ + plant.extra_limit_pages) * kPageBytes),
      memory_(make_memory(plant, kHeapPerLimit * limit_pages_, random_)),
      crew_(random_.next(), seed % 7 < 3),
      pager_({.memory = *memory_,
              .store = planted_store_ != nullptr ? *planted_store_ : store_,
              .crew = crew_,
              .clock = *this,
              .ranges = ranges_,
              .key = fingerprint_key(),
              .counters = &counters_->paging,
              .fetch_frames = frames(true),
              .evict_frames = frames(false)},
             pager_limit_bytes_),
      threads_(1 + random_.below(kMaxThreads)) {
  for (std::size_t node = 0; plant.node && node < cluster_.size(); ++node) plant.node(cluster_[node]);
}

void Simulation::run(Tally& tally) {
  const Instant start = now();
  try {
    live(tally);
    read_everything();
    wind_down(tally);
  } catch (const Death& death) {
    const std::string message = death.what();
    const bool names_node = message.find("model://") != std::string::npos;
    if (!injector_.may_lose_pages() || message.find("a far page is lost") == std::string::npos ||
        !names_node) {
      throw Violation("the process ended: " + message);
    }
    ++tally.deaths;
  }
  require(messages_.size() <= 3, "a warning was given more than once");
  tally.pages_written += counters_->paging.pages_written.get();
  tally.pages_fetched += counters_->paging.pages_fetched.get();
  tally.pages_prefetched += counters_->paging.pages_prefetched.get();
  tally.checksum_failures += counters_->remote.checksum_failures.get();
  tally.reconnections += counters_->remote.reconnections.get();
  tally.nanoseconds += (now() - start).count();
}

void Simulation::live(Tally& tally) {
  map(memory_->window());
  threads_.front() = {
      .page = memory_->window().begin, .stride = 1, .accesses_left = memory_->window().size()};
  while (accesses_ < kAccesses) {
    const std::uint64_t before = accesses_;
    wait_until(
        [&] { return std::ranges::count_if(threads_, [&](Thread& at) { return run_thread(at); }) > 0; });
    if (random_.below(kAccessesPerAction) < accesses_ - before) act(tally);
    if (random_.below(kAccessesPerStrike) < accesses_ - before) injector_.strike(counters_->remote);
    tick(false);
  }
  tally.spills += counters_->remote.spilled_bytes.get() > 0 ? 1 : 0;
}

// Returns true if it made an access.
bool Simulation::run_thread(Thread& thread) {
  const PageRange window = memory_->window();
  const std::uint64_t before = accesses_;
  for (std::uint64_t burst = 1 + random_.below(8); burst > 0; --burst) {
    if (thread.accesses_left == 0) {
      constexpr std::array<std::int64_t, 8> kStrides = {0, 0, 1, 1, 1, -1, 2, -3};
      thread = {.page = window.begin + random_.below(window.size()),
                .stride = kStrides[random_.below(kStrides.size())],
                .accesses_left = 1 + random_.below(300),
                .writes_one_in = 1 + random_.below(4)};
    }
    if (!touch(thread)) break;
    ++accesses_;
    --thread.accesses_left;
    const std::uint64_t step =
        thread.stride != 0 ? window.size() + thread.stride : random_.below(window.size());
    thread.page = window.begin + (thread.page - window.begin + step) % window.size();
  }
  return accesses_ > before;
}

// Returns false if the thread must wait.
bool Simulation::touch(Thread& thread) {
  ModelPage& page = (*memory_)[thread.page];
  if (thread.blocked && !page.woken) {
    require(now() - thread.blocked_since < kMaxWait, "a thread hangs");
    if (random_.one_in(50)) faults_.push_back(thread.page);  // A signal makes the kernel report it again.
    return false;
  }
  thread.blocked = page.mapped && !page.present;
  if (thread.blocked) {
    thread.blocked_since = now();
    page.woken = false;
    faults_.push_back(thread.page);
  } else if (page.mapped && random_.one_in(thread.writes_one_in)) {
    page.value = random_.one_in(20) ? 0 : random_.next() | 1;
  }
  return !thread.blocked;
}

// The pager takes a step only if something would have woken it, so a lost wake-up shows as a hang.
void Simulation::tick(bool program_waits) {
  if (random_.one_in(2)) pager_awake_ |= crew_.run_one();
  if (pager_awake_ || !faults_.empty() || cluster_.has_news() || pager_.next_deadline() <= now()) {
    // As when the tables grow, or a job's budget is shared out anew.
    if (random_.one_in(4)) pager_.set_limit(pager_limit_bytes_ - random_.below(12) * kPageBytes);
    for (const Page page : std::exchange(faults_, {})) pager_.on_fault(page);
    pager_awake_ = pager_.step() || !store_.arm();
    if (!pager_awake_) check_may_sleep();
    check_limit();
  } else if (program_waits && !crew_.has_jobs()) {
    const Instant next = std::min(
        {cluster_.next_activity(), pager_.next_deadline(), rest_until_ > now() ? rest_until_ : kNever});
    require(next != kNever, "the program waits, and nothing will ever happen");
    cluster_.advance_to(next);
    return;
  }
  cluster_.advance_to(now() + Duration(random_.below(kMaxStepTime.count())));
}

void Simulation::wait_until(const std::function<bool()>& condition) {
  const Instant began = now();
  for (std::uint64_t ticks = 0; !condition(); ++ticks) {
    require(ticks < kMaxTicksPerWait, "the pager spins");
    require(now() - began < kMaxWait, "the program hangs");
    tick(true);
  }
}

void Simulation::rest(Duration time) {
  rest_until_ = now() + time;
  wait_until([&] { return now() >= rest_until_; });
}

// Some later event would usually hide that the pager had left a thread waiting for nothing.
void Simulation::check_may_sleep() {
  if (!pager_.is_quiet()) return;
  const std::size_t waiting = pager_.waiting_threads();
  pager_awake_ = pager_.step() || !store_.arm();
  require(waiting == 0 || (pager_.waiting_threads() == waiting && pager_.is_quiet()),
          "the pager slept with work to do");
}

// Pages that cannot be taken do not count, and what came in while the limit yielded may take time to go.
void Simulation::check_limit() {
  std::uint64_t present = memory_->present_pages();
  const bool warned = std::ranges::any_of(
      messages_, [](const std::string& line) { return line.find("no room") != std::string::npos; });
  if (warned && !injector_.may_warn()) throw Violation("a needless warning: " + messages_.back());
  if (store_.room() == Room::kNone) out_of_room_since_ = std::min(out_of_room_since_, now());
  const bool out_of_room = out_of_room_since_ != kNever;
  require(!out_of_room || warned || now() - out_of_room_since_ < kMaxWarningDelay,
          "the limit yields in silence");
  if (paused_ || out_of_room || warned) excused_pages_ = present;
  excused_pages_ = std::min(excused_pages_, present + Evictor::kFrameBytes / kPageBytes);
  if (present <= std::max(limit_pages_, excused_pages_)) return;
  for (Page page = memory_->window().begin; page < memory_->window().end; ++page) {
    const ModelPage& model = (*memory_)[page];
    if (model.present && (model.pinned || (model.traits & trait::kKeptLocal) != 0)) --present;
  }
  require(present <= std::max(limit_pages_, excused_pages_), "the limit was passed");
}

void Simulation::read_everything() {
  wait_until([&] {
    return std::ranges::count_if(threads_, [&](Thread& at) { return at.blocked && !touch(at); }) == 0;
  });
  for (Page page = memory_->window().begin; page < memory_->window().end; ++page) {
    Thread reader{.page = page, .writes_one_in = ~std::uint64_t{0}};
    wait_until([&] { return touch(reader); });
  }
}

// Once the weather clears: copies are rebuilt, a drain ends, freed memory goes back, and the pager rests.
void Simulation::wind_down(Tally& tally) {
  injector_.clear();
  while (!kin_.empty()) end_relative(0);
  if (!injector_.may_lack_room()) {
    wait_until([&] { return counters_->remote.degraded_bytes.get() == 0; });
    if (const std::optional<std::size_t> node = injector_.draining()) {
      wait_until([&] { return cluster_[*node].held.empty(); });
      ++tally.drains;
    }
  }
  unmap(memory_->window());
  pager_.flush();
  wait_until([&] { return pager_.is_idle(); });
  require(counters_->remote.remote_bytes.get() + counters_->remote.spilled_bytes.get() == 0,
          "slots have leaked");
  if (injector_.may_lack_room()) return;
  wait_until([&] { return !pager_awake_ && !cluster_.has_requests() && pager_.next_deadline() == kNever; });
  std::uint64_t kept_bytes = 0;
  for (std::size_t node = 0; node < cluster_.size(); ++node) {
    if (!cluster_[node].session_broken) kept_bytes += cluster_[node].used_bytes;
  }
  const StoreOptions& options = injector_.store_options();
  const std::uint32_t reserve = std::max<std::uint32_t>(options.first_slab_pages, Evictor::kTrayPages / 2);
  require(kept_bytes <= options.redundancy * options.slab_bytes(4 * reserve),
          "empty slabs were not returned");
}

}  // namespace farheap::sim
