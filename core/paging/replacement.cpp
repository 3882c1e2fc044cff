#include "core/paging/replacement.h"

#include <utility>

#include "core/base/random.h"

namespace farheap {
namespace {

// A stamp counts departures in these units, and wraps after a terabyte of them.
constexpr std::uint64_t kDeparturesPerStamp = 64;

constexpr std::uint64_t kProbationDivisor = 6;
// Room for what is read ahead to wait until it is used.
constexpr std::uint64_t kMinProbationPages = 4096;

// Streams that have not earned protection get it for one stretch in so many, which is how a protected set
// that is no longer used comes to be found out.
constexpr std::uint64_t kTrialOdds = 32;
constexpr Page kTrialStretchPages = 128;

constexpr std::size_t kStaleRunAllowance = 1024;

}  // namespace

std::uint64_t Replacement::probation_share() const {
  return std::max(capacity_ / kProbationDivisor, std::min(kMinProbationPages, capacity_ / 2));
}

std::uint64_t Replacement::distance_of(const PageEntry& entry) const {
  return ((stamp() - entry.stamp) & PageEntry::kStampMask) * kDeparturesPerStamp;
}

Queue Replacement::judge(Page page, const PageEntry& entry, Arrival arrival) {
  const bool has_room = size_of(Queue::kProtected) + probation_share() < capacity_;
  if (arrival == Arrival::kFresh) return has_room ? Queue::kProtected : Queue::kProbation;

  const std::uint64_t distance = arrival == Arrival::kRescued ? 0 : distance_of(entry);
  const bool soon = distance < capacity_;
  if (soon && entry.queue == Queue::kProtected) {
    protected_returns_ = std::min(protected_returns_ + 1, protected_departures_);
  }
  if (arrival != Arrival::kStream) return soon || has_room ? Queue::kProtected : Queue::kProbation;
  const bool on_trial =
      Random{page / kTrialStretchPages + (departures_ / (capacity_ + 1) << 32)}.one_in(kTrialOdds);
  return has_room || on_trial || (soon && !is_looping()) ? Queue::kProtected : Queue::kProbation;
}

void Replacement::admit(Page page, PageEntry& entry, Queue queue) {
  entry.state = PageState::kResident;
  entry.queue = queue;
  ++sizes_[static_cast<std::size_t>(queue)];
  if (queue == Queue::kKept) return;  // These are found by address, never by age.

  std::deque<Run>& runs = runs_[static_cast<std::size_t>(queue)];
  if (!runs.empty() && runs.back().count < kMaxRunPages && page == runs.back().begin + runs.back().count) {
    ++runs.back().count;
    entry.stamp = runs.back().ticket;
    return;
  }
  last_ticket_ = (last_ticket_ + 1) & PageEntry::kStampMask;
  entry.stamp = last_ticket_;
  runs.push_back({.begin = page, .count = 1, .ticket = last_ticket_});
  if (runs.size() > 2 * size_of(queue) + kStaleRunAllowance) drop_stale_runs(queue);
}

bool Replacement::holds(const Run& run, Queue queue, Page page) const {
  const PageEntry* entry = table_.find(page);
  return entry != nullptr && entry->state == PageState::kResident && entry->queue == queue &&
         entry->stamp == run.ticket;
}

void Replacement::drop_stale_runs(Queue queue) {
  if (queue == Queue::kProbation) expired_runs_ = aging_runs_ = 0;
  std::erase_if(runs_[static_cast<std::size_t>(queue)], [&](const Run& run) {
    for (Page page = run.begin; page < run.begin + run.count; ++page) {
      if (holds(run, queue, page)) return false;
    }
    return true;
  });
}

void Replacement::pop_oldest_run(Queue queue) {
  runs_[static_cast<std::size_t>(queue)].pop_front();
  if (queue != Queue::kProbation) return;
  expired_runs_ -= std::min<std::size_t>(expired_runs_, 1);
  aging_runs_ -= std::min<std::size_t>(aging_runs_, 1);
}

PageRange Replacement::oldest_of(Queue queue, std::uint64_t max_pages) {
  std::deque<Run>& runs = runs_[static_cast<std::size_t>(queue)];
  PageRange victims;
  while (!runs.empty() && victims.size() < max_pages) {
    Run& run = runs.front();
    const Page page = run.begin;
    const bool live = holds(run, queue, page);
    if (live && !victims.empty() && page != victims.end) break;
    ++run.begin;
    if (--run.count == 0) pop_oldest_run(queue);
    if (!live) continue;

    PageEntry& entry = *table_.find(page);
    withdraw(entry);
    entry.state = PageState::kLeaving;
    victims = {victims.empty() ? page : victims.begin, page + 1};
  }
  return victims;
}

PageRange Replacement::next_victims(std::uint64_t max_pages) {
  if (size_of(Queue::kCold) > 0) return oldest_of(Queue::kCold, max_pages);
  const bool overfull = size_of(Queue::kProtected) + probation_share() > capacity_ + max_pages;
  const bool from_protected = (overfull && expired_runs_ == 0) || size_of(Queue::kProbation) == 0;
  const Queue queue = from_protected ? Queue::kProtected : Queue::kProbation;
  PageRange victims = oldest_of(queue, max_pages);
  if (victims.empty()) return victims;
  // Each run costs a TLB shootdown, so neighbours in the older half of the queue go along.
  while (victims.size() < max_pages && withdraw_if_nearly_due(victims.end, queue)) ++victims.end;
  while (victims.size() < max_pages && withdraw_if_nearly_due(victims.begin - 1, queue)) --victims.begin;
  return victims;
}

bool Replacement::withdraw_if_nearly_due(Page page, Queue queue) {
  const std::deque<Run>& runs = runs_[static_cast<std::size_t>(queue)];
  PageEntry* entry = table_.find(page);
  if (entry == nullptr || entry->state != PageState::kResident || entry->queue != queue) return false;
  const auto after_oldest = [&](std::uint32_t ticket) {
    return (ticket - runs.front().ticket) & PageEntry::kStampMask;
  };
  if (after_oldest(entry->stamp) > after_oldest(runs[runs.size() / 2].ticket)) return false;
  withdraw(*entry);
  entry->state = PageState::kLeaving;
  return true;
}

std::uint32_t Replacement::stamp() const {
  return (departures_ / kDeparturesPerStamp) & PageEntry::kStampMask;
}

void Replacement::stamp_departure(PageEntry& entry) {
  if (++departures_ >= next_aging_) {
    next_aging_ = departures_ + probation_share();
    expired_runs_ = std::exchange(aging_runs_, runs_[static_cast<std::size_t>(Queue::kProbation)].size());
  }
  entry.stamp = stamp();
  if (entry.queue != Queue::kProtected || ++protected_departures_ <= capacity_ / 4) return;
  protected_departures_ /= 2;
  protected_returns_ /= 2;
}

std::uint64_t Replacement::bytes() const {
  std::uint64_t runs = 0;
  for (const std::deque<Run>& queue : runs_) runs += queue.size();
  return runs * sizeof(Run);
}

}  // namespace farheap
