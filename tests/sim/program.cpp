// What a model process does beside reading and writing: it changes its mappings, gives hints, forks and ends.
#include <algorithm>

#include "tests/sim/simulation.h"

namespace farheap::sim {
namespace {

// Bounds what threads do while one action waits, so that a run has many actions.
constexpr std::uint64_t kMaxAccessesPerWait = 30;

template <typename Visit>
void for_each_page(PageRange range, Visit visit) {
  for (Page page = range.begin; page < range.end; ++page) visit(page);
}

ModelPage emptied(const ModelPage& page) { return {.traits = page.traits, .mapped = page.mapped}; }

}  // namespace

void Simulation::act(Process& process) {
  const PageRange range = some_pages(random_.one_in(8) ? 200 : 24);
  const PageRange few = some_pages(8);
  const Page elsewhere = window_.begin + random_.below(window_.size() - range.size() + 1);
  ModelMemory& memory = *process.memory;
  switch (random_.below(17)) {
    case 0: map(process, range); break;
    case 1: unmap(process, few); break;
    case 2: discard(process, range); break;
    case 3: remap(process, range, elsewhere); break;
    case 4: change_traits(process, few, trait::kLocked, 0); break;
    case 5: change_traits(process, range, 0, trait::kLocked); break;
    case 6: change_traits(process, few, random_.one_in(2) ? trait::kWipeOnFork : trait::kDontFork, 0); break;
    case 7: process.pager->prefetch(range); break;
    case 8: process.pager->demote(range, random_.one_in(2)); break;
    case 9: for_each_page(few, [&](Page page) { memory[page].pinned = memory[page].present; }); break;
    case 10: fork(process); break;
    case 11:
      if (std::ranges::count_if(processes_, &Process::is_running) > 1) end_process(process);
      break;
    case 12:
      if (random_.one_in(4)) recall(process);
      break;
    case 13: random_.one_in(2) ? occupy_helper(process) : close_room(); break;
    case 14: process.pager->trim(); break;
    case 15: change_mappings(process, [] {}); break;  // Of memory that is not managed.
    default: run_for(std::chrono::milliseconds{random_.below(1500)});
  }
  process.has_news = true;
}

// Half of them are where a thread is, since that is where pages are on their way.
PageRange Simulation::some_pages(std::uint64_t most) {
  Page begin = window_.begin + random_.below(window_.size());
  const Page busy = processes_.front().threads.front().page;
  if (window_.contains(busy) && random_.one_in(2)) begin = busy;
  return window_.clipped_to({begin, begin + 1 + random_.below(most)});
}

void Simulation::run_until(const std::function<bool()>& condition) {
  const std::uint64_t last = accesses_ + kMaxAccessesPerWait;
  wait_until([&] {
    if (accesses_ < last && random_.one_in(2)) run_threads();
    return condition();
  });
}

void Simulation::run_for(Duration time) {
  alarm_ = now() + time;
  run_until([&] { return now() >= alarm_; });
}

void Simulation::run_briefly() {
  if (random_.one_in(2)) run_for(std::chrono::microseconds{random_.below(200)});
}

// No further order may be given meanwhile, or a pager that is short of room would always have one.
void Simulation::await_helper(Process& process) {
  process.memory->is_helper_busy = true;
  run_until([&] { return !process.pager->is_taking(); });
  process.memory->is_helper_busy = false;
}

// The kernel refuses installs from before the agent hears of a change until after.
void Simulation::change_mappings(Process& process, const std::function<void()>& change) {
  process.memory->is_changing = true;
  run_briefly();
  await_helper(process);
  if (!process.is_running()) return;
  tally_->changes_during_reads += process.pager->table().count(PageState::kArriving) > 0 ? 1 : 0;
  change();
  process.has_news = true;
  if (random_.one_in(2)) run_briefly();
  process.memory->is_changing = !process.is_running();
  process.has_news = true;
}

void Simulation::map(Process& process, PageRange range) {
  change_mappings(process, [&] {
    process.pager->unmap(range);
    process.pager->adopt({range});
    for_each_page(range, [&](Page page) { process.memory->set(page, {.mapped = true}); });
  });
}

void Simulation::unmap(Process& process, PageRange range) {
  change_mappings(process, [&] {
    process.pager->unmap(range);
    for_each_page(range, [&](Page page) { process.memory->set(page, {}); });
  });
}

// The kernel drops the pages only after it has told the agent, and with them any zeros installed since.
void Simulation::discard(Process& process, PageRange range) {
  ModelMemory& memory = *process.memory;
  change_mappings(process, [&] {
    process.pager->discard(range);
    for_each_page(range, [&](Page page) {
      memory[page].discarded = memory[page].present;
      if (!memory[page].present) memory[page].value = 0;
    });
  });
  run_briefly();
  for_each_page(range, [&](Page page) {
    const ModelPage& model = memory[page];
    if (!model.discarded && (!model.present || model.value != 0 || model.refused)) return;
    memory.set(page, emptied(model));
  });
}

void Simulation::remap(Process& process, PageRange from, Page to) {
  if (!PageRange{to, to + from.size()}.clipped_to(from).empty()) return;
  change_mappings(process, [&] {
    process.pager->move(from, to);
    for_each_page(from, [&](Page page) {
      const ModelPage moved = (*process.memory)[page];
      process.memory->set(page - from.begin + to, moved);
      process.memory->set(page, emptied(moved));
    });
  });
}

void Simulation::change_traits(Process& process, PageRange range, Traits set, Traits clear) {
  await_helper(process);
  process.pager->change_traits(range, set, clear);
  for_each_page(range, [&](Page page) {
    ModelPage& model = (*process.memory)[page];
    if (model.mapped) model.traits = (model.traits | set) & ~clear;
  });
}

void Simulation::fork(Process& parent) {
  if (processes_.size() == kMaxProcesses) return;
  parent.set_mode(Pager::Mode::kPaused);
  run_until([&] { return !parent.is_running() || parent.pager->settle(); });
  run_briefly();
  change_mappings(parent, [&] {
    Process& child = start_process(&parent);
    child.is_excused = true;
    child.pager->follow_fork_advice();
    for_each_page(window_, [&](Page page) {
      ModelPage model = (*parent.memory)[page];
      model.traits &= ~trait::kLocked;
      model.pinned = false;
      if ((model.traits & trait::kWipeOnFork) != 0) model = emptied(model);
      child.memory->set(page, (model.traits & trait::kDontFork) != 0 ? ModelPage{} : model);
    });
    ++tally_->forks;
  });
  if (parent.is_running()) parent.set_mode(Pager::Mode::kPaging);
}

void Simulation::recall(Process& process) {
  process.set_mode(Pager::Mode::kRecalling);
  run_until([&] { return !process.is_running() || (process.pager->settle() && process.pager->is_home()); });
  if (!process.is_running()) return;
  for_each_page(window_, [&](Page page) {
    const ModelPage& model = (*process.memory)[page];
    require(model.present || model.value == 0, "a recall left a page behind");
  });
  ++tally_->recalls;
  process.is_excused = true;
  process.set_mode(Pager::Mode::kPaging);
}

void Simulation::occupy_helper(Process& process) {
  process.memory->is_helper_busy = true;
  run_for(std::chrono::microseconds{random_.below(2000)});
  process.memory->is_helper_busy = false;
}

// As when something else fills the job's cap for a while.
void Simulation::close_room() {
  room_.free_pages = static_cast<std::int64_t>(random_.below(64)) - 32;
  room_.is_shared = random_.one_in(2);
  TierAccount& tier = tier_.account();
  if (room_.is_shared) tier.ceiling_bytes = random_.below(2 * tier.used_bytes + 1);
  run_for(std::chrono::microseconds{random_.below(2000)});
  room_ = {};
  tier.ceiling_bytes = TierAccount{}.ceiling_bytes;
  agent_awake_ = true;
}

}  // namespace farheap::sim
