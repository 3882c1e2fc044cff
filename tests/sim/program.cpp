// What the model program does beside reading and writing: it changes its mappings, gives hints and forks.
#include <algorithm>

#include "tests/sim/simulation.h"

namespace farheap::sim {
namespace {

constexpr std::size_t kMaxRelatives = 3;

template <typename Visit>
void for_each_page(PageRange range, Visit visit) {
  for (Page page = range.begin; page < range.end; ++page) visit(page);
}

}  // namespace

void Simulation::act(Tally& tally) {
  const PageRange range = some_pages(random_.one_in(8) ? 200 : 24);
  const PageRange few = some_pages(8);
  const PageRange window = memory_->window();
  const Page elsewhere = window.begin + random_.below(window.size() - range.size() + 1);
  switch (random_.below(14)) {
    case 0: map(range); break;
    case 1: unmap(few); break;
    case 2: discard(range); break;
    case 3: remap(range, elsewhere); break;
    case 4: change_traits(few, trait::kLocked, 0); break;
    case 5: change_traits(range, 0, trait::kLocked); break;
    case 6: change_traits(few, random_.one_in(2) ? trait::kWipeOnFork : trait::kDontFork, 0); break;
    case 7: pager_.prefetch(range); break;
    case 8: pager_.demote(range, random_.one_in(2)); break;
    case 9: for_each_page(few, [&](Page page) { (*memory_)[page].pinned = (*memory_)[page].present; }); break;
    case 10: fork(tally); break;
    case 11:
      if (!kin_.empty()) end_relative(random_.below(kin_.size()));
      break;
    case 12: let_parents_write(); break;
    default: rest(std::chrono::milliseconds{random_.below(1500)});
  }
  pager_awake_ = true;
}

PageRange Simulation::some_pages(std::uint64_t most) {
  const PageRange window = memory_->window();
  const Page begin = window.begin + random_.below(window.size());
  return window.clipped_to({begin, begin + 1 + random_.below(most)});
}

void Simulation::while_paused(const std::function<bool()>& ready, const std::function<void()>& change) {
  if (!ready()) {
    pager_.set_paused(paused_ = true);
    pager_awake_ = true;
    wait_until(ready);
  }
  change();
  pager_.set_paused(paused_ = false);
  pager_awake_ = true;
}

void Simulation::once_settled(PageRange range, const std::function<void()>& change) {
  pager_.hold(range);
  if (!pager_.is_settled(range)) wait_until([&] { return pager_.is_settled(range); });
  change();
  pager_.hold({});
  pager_awake_ = true;
}

void Simulation::map(PageRange range) {
  once_settled(range, [&] {
    pager_.map({range, trait::kWritable});
    for_each_page(range, [&](Page page) { memory_->set(page, {.mapped = true}); });
  });
}

void Simulation::unmap(PageRange range) {
  once_settled(range, [&] {
    pager_.unmap(range);
    for_each_page(range, [&](Page page) { memory_->set(page, {}); });
  });
}

void Simulation::discard(PageRange range) {
  once_settled(range, [&] {
    pager_.discard(range);
    for_each_page(range, [&](Page page) {
      memory_->set(page, {.traits = (*memory_)[page].traits, .mapped = (*memory_)[page].mapped});
    });
  });
}

void Simulation::remap(PageRange from, Page to) {
  const PageRange target{to, to + from.size()};
  if (!target.clipped_to(from).empty()) return;
  once_settled({std::min(from.begin, to), std::max(from.end, target.end)}, [&] {
    pager_.move(from, to);
    for_each_page(from, [&](Page page) {
      const ModelPage moved = (*memory_)[page];
      memory_->set(page - from.begin + to, moved);
      memory_->set(page, {.traits = moved.traits, .mapped = moved.mapped});
    });
  });
}

void Simulation::change_traits(PageRange range, Traits set, Traits clear) {
  pager_.change_traits(range, set, clear);
  for_each_page(range, [&](Page page) {
    ModelPage& model = (*memory_)[page];
    if (model.mapped) model.traits = (model.traits | set) & ~clear;
  });
}

// The run goes on as one side of the fork, and the other becomes a Relative.
void Simulation::fork(Tally& tally) {
  if (kin_.size() == kMaxRelatives) end_relative(0);
  const auto ready = [&] {
    pager_.flush();
    pager_awake_ |= pager_.next_deadline() <= now();
    return pager_.is_idle() && !cluster_.has_requests() && !cluster_.has_news();
  };
  while_paused(ready, [&] {
    if (store_.needed_by_child(cluster_.out_of_reach())) return;  // The fork fails.
    Kin kin{.relative = cluster_.share()};
    if (!plant_.forks_without_freezing) store_.freeze();
    pager_.table().for_each(kAllPages, [&](Page /*page*/, const PageEntry& entry) {
      if (entry.slot != Slot::kNone) kin.pages.insert(entry.fingerprint);
    });
    if (random_.one_in(3)) enter_child(kin);
    kin_.push_back(std::move(kin));
    ++tally.forks;
  });
}

void Simulation::enter_child(Kin& parent) {
  parent.is_parent = true;
  store_.become_child(counters_->remote, random_.next());
  cluster_.enter_child(parent.relative);
  pager_.resume_in_child(counters_->paging);
  faults_.clear();
  for (Thread& thread : threads_) thread.blocked = false;
  for_each_page(memory_->window(), [&](Page page) {
    ModelPage model = (*memory_)[page];
    model.traits &= ~trait::kLocked;
    if ((model.traits & trait::kWipeOnFork) != 0) model = {.traits = model.traits, .mapped = true};
    memory_->set(page, (model.traits & trait::kDontFork) != 0 ? ModelPage{} : model);
  });
}

// A parent goes on using the slots that were free when it forked.
void Simulation::let_parents_write() {
  std::set<Fingerprint> frozen;
  for (const Kin& kin : kin_) {
    frozen.insert(kin.pages.begin(), kin.pages.end());
    if (kin.is_parent) cluster_.scribble(kin.relative, frozen);
  }
}

void Simulation::end_relative(std::size_t index) {
  const Kin& kin = kin_[index];
  if (!injector_.has_destroyed()) {
    require(std::ranges::includes(cluster_.contents(kin.relative), kin.pages),
            "a page of the other side of a fork was overwritten");
  }
  cluster_.end(kin.relative);
  kin_.erase(kin_.begin() + static_cast<std::ptrdiff_t>(index));
}

}  // namespace farheap::sim
