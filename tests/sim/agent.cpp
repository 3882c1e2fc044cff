// The loop that drives a job's pagers. It takes a turn only if something would have woken it, and gives a
// pager its part only if that has news or says that it waits. So a lost wake-up shows as a hang.
#include <algorithm>
#include <utility>

#include "tests/sim/simulation.h"

namespace farheap::sim {
namespace {

constexpr Duration kMaxStepTime = std::chrono::microseconds{20};
constexpr Duration kMaxWarningDelay = std::chrono::seconds{2};
// A pager that always has more to do, while time crawls, is spinning.
constexpr std::uint64_t kMaxTicksPerWait = 200'000;

}  // namespace

void Simulation::tick(bool program_waits) {
  bool helper_works = false;
  for (Process& process : processes_) {
    run_helper(process);
    helper_works |= process.memory->has_order();
    agent_awake_ |= process.has_news || !process.faults.empty();
  }
  if (agent_awake_ || cluster_.has_news() || pagers_store_.next_deadline() <= now()) {
    agent_awake_ = turn() || !store_.arm();
    if (!agent_awake_ && tier_.next_deadline() > now()) check_may_sleep();
    check_tier();
    check_room();
    for (Process& process : processes_) check_limit(process);
  } else if (program_waits && !helper_works) {
    const Instant next =
        std::min({cluster_.next_activity(), pagers_store_.next_deadline(), alarm_ > now() ? alarm_ : kNever});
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

void Simulation::run_helper(Process& process) {
  if (!process.memory->has_order() || !random_.one_in(helper_works_one_in_)) return;
  const TakeReport* report = nullptr;
  for (std::uint64_t runs = 1 + random_.below(8); runs > 0 && report == nullptr; --runs) {
    report = process.memory->work();
  }
  if (report == nullptr) return;
  process.pager->on_taken(*report);
  process.has_news = true;
}

bool Simulation::turn() {
  bool busy = false;
  for (Process& process : processes_) {
    const Process::Life life = process.life;
    tell_news(process);
    busy |= process.life != life;  // The agent divides the budget anew when a process has ended.
    process.is_in_turn = std::exchange(process.has_news, false) || process.pager->is_waiting();
    if (process.is_in_turn) busy |= process.pager->request();
  }
  busy |= transfers_->deliver(now());
  for (Process& process : processes_) {
    if (process.is_in_turn) busy |= process.pager->complete();
    follow_loss(process);
    for (auto steps = random_.below(4); steps > 0 && process.pager->search_ahead(); --steps)
      ++tally_->searches_ahead;
  }
  return busy;
}

void Simulation::tell_news(Process& process) {
  if (process.life == Process::Life::kEnding && !process.pager->is_taking()) {
    process.pager->unmap(kAllPages);
    process.life = Process::Life::kUnmapped;
  }
  process.has_news |= !process.faults.empty();
  // As when a job's budget is shared out anew.
  if (process.has_news && random_.one_in(4))
    process.pager->set_limit(pager_limit_bytes_ - random_.below(12) * kPageBytes);
  for (const Page page : std::exchange(process.faults, {})) process.pager->on_fault(page, page % 16);
}

void Simulation::follow_loss(Process& process) {
  const std::optional<std::string> message = std::exchange(process.memory->loss, std::nullopt);
  if (!message) return;
  const auto says = [&](const char* words) { return message->find(words) != std::string::npos; };
  if (!injector_.may_lose_pages() || !says("a far page is lost") || !(says("model://") || says("/spill"))) {
    throw Violation("the process ended: " + *message);
  }
  tally_->deaths += process.is_running() ? 1 : 0;
  end_process(process);
}

// Some later event would usually hide that a pager had left a thread waiting for nothing.
void Simulation::check_may_sleep() {
  std::size_t waiting = 0;
  const auto are_quiet = [&] {
    waiting = 0;
    for (const Process& process : processes_) waiting += process.pager->waiting_threads();
    return std::ranges::all_of(processes_, [](const Process& process) { return process.pager->is_quiet(); });
  };
  if (!are_quiet() || waiting == 0) return;
  const std::size_t before = waiting;
  agent_awake_ = turn() || !store_.arm();
  require(are_quiet() && waiting == before, "the pager slept with work to do");
}

// It may pass what it is offered only while it has something to do about it.
void Simulation::check_tier() {
  if (agent_awake_ || pagers_store_.next_deadline() != kNever) return;
  require(tier_.account().used_bytes <= tier_.account().offered_bytes, "the tier is over its budget");
}

void Simulation::check_room() {
  has_warned_ = std::ranges::any_of(
      messages_, [](const std::string& line) { return line.find("no room") != std::string::npos; });
  if (has_warned_ && !injector_.may_warn()) throw Violation("a needless warning: " + messages_.back());
  if (store_.room() == Room::kNone) out_of_room_since_ = std::min(out_of_room_since_, now());
  require(out_of_room_since_ == kNever || has_warned_ || now() - out_of_room_since_ < kMaxWarningDelay,
          "the limit yields in silence");
}

// Pages that cannot be taken do not count, and what came in while the limit yielded may take time to go.
void Simulation::check_limit(Process& process) {
  if (process.mode != Pager::Mode::kPaging || out_of_room_since_ != kNever || has_warned_) {
    process.is_excused = true;
  } else if (process.pager->held_bytes() <= limit_pages_ * kPageBytes) {
    process.is_excused = false;
  }
  std::uint64_t present = process.memory->present_pages();
  if (process.is_excused || present <= limit_pages_) return;
  for (Page page = window_.begin; page < window_.end; ++page) {
    const ModelPage& model = (*process.memory)[page];
    if (model.present && (model.refused || model.discarded || (model.traits & trait::kKeptLocal) != 0))
      --present;
  }
  require(present <= limit_pages_, "the limit was passed");
}

}  // namespace farheap::sim
