#include "core/paging/replacement.h"

#include "core/base/random.h"

namespace farheap {
namespace {

// A stamp counts departures in these units, and wraps after a terabyte of them.
constexpr std::uint64_t kDeparturesPerStamp = 64;

constexpr std::uint64_t kProbationDivisor = 8;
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

Queue Replacement::judge(Page page, PageEntry& entry, Arrival arrival) {
  const bool has_room = size_of(Queue::kProtected) + probation_share() < capacity_;
  if (arrival == Arrival::kFresh) return has_room ? Queue::kProtected : Queue::kProbation;

  const std::uint64_t distance = arrival == Arrival::kRescued ? 0 : distance_of(entry);
  const bool soon = distance < capacity_;
  if (soon && entry.queue == Queue::kProtected) {
    protected_returns_ = std::min(protected_returns_ + 1, protected_departures_);
  }
  if (arrival != Arrival::kStream) {
    const bool at_once = distance < capacity_ / 4;
    entry.heat = at_once ? std::min<unsigned>(entry.heat + 1, PageEntry::kMaxHeat) : entry.heat / 2;
    entry.lives = soon ? std::max<unsigned>(entry.heat, 1) : 0;
    return soon || has_room ? Queue::kProtected : Queue::kProbation;
  }
  entry.lives = 0;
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
  std::erase_if(runs_[static_cast<std::size_t>(queue)], [&](const Run& run) {
    for (Page page = run.begin; page < run.begin + run.count; ++page) {
      if (holds(run, queue, page)) return false;
    }
    return true;
  });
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
    if (--run.count == 0) runs.pop_front();
    if (!live) continue;

    PageEntry& entry = *table_.find(page);
    withdraw(entry);
    if (queue == Queue::kProtected && entry.lives > 0) {
      --entry.lives;
      admit(page, entry, queue);
    } else {
      entry.state = PageState::kLeaving;
      victims = {victims.empty() ? page : victims.begin, page + 1};
    }
  }
  return victims;
}

PageRange Replacement::next_victims(std::uint64_t max_pages) {
  if (size_of(Queue::kCold) > 0) return oldest_of(Queue::kCold, max_pages);
  const bool overfull = size_of(Queue::kProtected) + probation_share() > capacity_ + max_pages;
  const bool from_protected = overfull || size_of(Queue::kProbation) == 0;
  return oldest_of(from_protected ? Queue::kProtected : Queue::kProbation, max_pages);
}

std::uint32_t Replacement::stamp() const {
  return (departures_ / kDeparturesPerStamp) & PageEntry::kStampMask;
}

void Replacement::stamp_departure(PageEntry& entry) {
  ++departures_;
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
