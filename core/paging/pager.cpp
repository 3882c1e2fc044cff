// The pager's loop. Its view of the address space is in pager_mappings.cpp.
#include "core/paging/pager.h"

namespace farheap {
namespace {

// Shares of the limit, as divisors.
constexpr std::uint64_t kBufferDivisor = 32;
constexpr std::uint64_t kHeadroomDivisor = 16;
constexpr std::uint64_t kReadAheadDivisor = 4;

constexpr std::uint64_t kMinTrayPages = 32;
constexpr std::uint64_t kMaxHeadroomPages = 512;
constexpr std::uint64_t kMaxReadAheadPages = 2048;
// For what tables and buffers grow by in one step.
constexpr std::uint64_t kMarginPages = 16;
constexpr std::int64_t kMaxBurstPages = 512;
constexpr std::size_t kUsualWaiters = 256;

}  // namespace

Pager::Pager(const PagerParts& parts, std::uint64_t limit_bytes) : state_(parts) {
  waiters_.reserve(kUsualWaiters);
  set_limit(limit_bytes);
}

void Pager::set_limit(std::uint64_t bytes) {
  limit_bytes_ = bytes;
  apply_budget();
  publish();
}

void Pager::apply_budget() {
  const std::uint64_t limit_pages = limit_bytes_ / kPageBytes;
  const std::uint64_t buffer_pages = limit_pages / kBufferDivisor;
  const std::uint64_t tray_pages =
      std::clamp(buffer_pages / Evictor::kMaxTrays, kMinTrayPages, Evictor::kTrayPages);
  const std::uint64_t bulk_batches =
      std::clamp<std::uint64_t>(buffer_pages / Fetcher::kBatchPages, 2, Fetcher::kMaxBulkBatches);
  evictor_.set_tray_pages(tray_pages);
  fetcher_.set_bulk_batches(bulk_batches);

  const std::uint64_t table_bytes = state_.table.bytes() + state_.replacement.bytes();
  const std::uint64_t own_pages =
      Evictor::kMaxTrays * tray_pages + fetcher_.buffer_pages() + table_bytes / kPageBytes + kMarginPages;
  // A sparse heap can have tables as large as the limit, and must still run.
  budget_pages_ =
      std::max({limit_pages - std::min(limit_pages, own_pages), limit_pages / 4, kMinBudgetPages});
  headroom_pages_ = std::min(budget_pages_ / kHeadroomDivisor, kMaxHeadroomPages);
  state_.replacement.set_capacity(budget_pages_ - headroom_pages_);
  prefetcher_.set_allowance(std::min(budget_pages_ / kReadAheadDivisor, kMaxReadAheadPages));
  state_.counters->table_bytes.set(table_bytes);
}

std::int64_t Pager::free_pages() const {
  return static_cast<std::int64_t>(budget_pages_ - state_.replacement.evictable() -
                                   fetcher_.arriving_pages());
}

bool Pager::may_pass_limit() {
  if (paused_ || !evictor_.is_possible(now_)) return true;
  return awaiting_slots_since_ != kNever && now_ - awaiting_slots_since_ >= patience_;
}

void Pager::on_fault(Page page) {
  if (std::ranges::find(waiters_, page, &Waiter::page) != waiters_.end()) return;
  const std::optional<ManagedRange> managed = state_.ranges.find(page);
  const PageState state = state_.table.state_of(page);
  if (!managed || state == PageState::kResident) {
    // Nearly always an outdated report. Otherwise the page was dropped behind our back, and is zero.
    return state_.memory.install(PageRange::single(page), nullptr);
  }
  state_.counters->faults.add();
  if (state_.probes != nullptr) state_.probes->fault(page);
  if (state == PageState::kFar) state_.counters->major_faults.add();
  const Instant now = state_.clock.now();
  const bool unrequested = state == PageState::kFar || state == PageState::kEmpty;
  const bool in_stream = unrequested && !paused_ && prefetcher_.on_fault(page, *managed);
  waiters_.push_back({.page = page, .since = now, .in_stream = in_stream});
}

bool Pager::step() {
  now_ = state_.clock.now();
  // A fault on an empty page is served at once, and would leave no pause for `collect`.
  bool busy = free_pages() < static_cast<std::int64_t>(prefetcher_.batch_pages()) && evict_in_pause();
  const bool fetched_for_thread = prefetcher_.take_awaited() && read_ahead();
  serve_waiters();
  busy |= collect();
  busy |= fetched_for_thread || read_ahead();
  shed_copies_if_scarce();
  apply_budget();
  busy |= make_room();
  busy |= shed_copies_if_scarce();
  if (state_.far_pages > 0) patience_ = Duration::max();
  if (!evictor_.awaits_slots()) {
    awaiting_slots_since_ = kNever;
  } else if (awaiting_slots_since_ == kNever) {
    awaiting_slots_since_ = now_;
  }
  publish();
  return busy || state_.store.next_deadline() <= now_;
}

Instant Pager::next_deadline() const {
  const bool impatient = !waiters_.empty() && awaiting_slots_since_ != kNever &&
                         patience_ != Duration::max() && awaiting_slots_since_ + patience_ > now_;
  return std::min(state_.store.next_deadline(), impatient ? awaiting_slots_since_ + patience_ : kNever);
}

void Pager::serve_waiters() {
  std::erase_if(waiters_, [this](const Waiter& waiter) {
    if (!serve(waiter)) return false;
    const auto waited = static_cast<std::uint64_t>((state_.clock.now() - waiter.since).count());
    state_.counters->fault_latency_ns.record(waited);
    state_.counters->stall_ns.add(waited);
    return true;
  });
}

bool Pager::serve(const Waiter& waiter) {
  const PageState state = state_.table.state_of(waiter.page);
  if (state == PageState::kResident) return true;
  if (state == PageState::kArriving) {
    fetcher_.hurry(state_.table.at(waiter.page));
    return false;
  }
  if (free_pages() <= 0 && !may_pass_limit()) return false;

  PageEntry& entry = state_.table.at(waiter.page);
  if (state == PageState::kFar) {
    if (fetcher_.can_demand() && !held_.contains(waiter.page))
      fetcher_.demand(waiter.page, waiter.in_stream ? Arrival::kStream : Arrival::kDemand);
    return false;
  }
  if (state == PageState::kLeaving) {
    evictor_.rescue(waiter.page, entry);
  } else {
    state_.memory.install(PageRange::single(waiter.page), nullptr);
    state_.replacement.note_arrival(waiter.page, entry, Arrival::kFresh);
    state_.replacement.admit(waiter.page, entry);
  }
  return true;
}

// Takes in what the store and the crew have finished. A burst of eviction holds that back on purpose.
bool Pager::collect() {
  std::array<Transfer*, 64> finished;
  const std::size_t count = state_.store.poll(now_, finished);
  const bool made_room = evict_in_pause();
  for (Transfer* transfer : std::span{finished}.first(count)) {
    if (transfer->kind == Transfer::Kind::kWrite) {
      evictor_.on_written(*transfer, now_);
    } else {
      fetcher_.on_read(*transfer);
    }
  }
  const bool installed = fetcher_.reap();
  if (count == 0 && !installed && !made_room) return false;
  serve_waiters();  // Before eviction can take again a page that a thread has just been given.
  return true;
}

bool Pager::read_ahead() {
  if (paused_ || !held_.empty() || !prefetcher_.has_work() || !fetcher_.can_bring()) return false;
  const auto wanted = static_cast<std::int64_t>(prefetcher_.batch_pages() + waiters_.size());
  if (free_pages() < std::min(wanted, static_cast<std::int64_t>(budget_pages_)) && !may_pass_limit())
    return false;
  prefetcher_.advance(!waiters_.empty());
  return true;
}

// A copy of a resident page only saves a write, so it goes when slots are short. True if any did.
bool Pager::shed_copies_if_scarce() {
  if (!state_.keeps_copies || !state_.store.is_scarce()) return false;
  state_.keeps_copies = false;
  state_.table.for_each(kAllPages, [this](Page /*page*/, PageEntry& entry) {
    if (entry.state == PageState::kResident) state_.release_slot(entry);
  });
  return true;
}

std::int64_t Pager::shortfall() const {
  const std::uint64_t wanted = prefetcher_.has_work() ? prefetcher_.batch_pages() + waiters_.size() : 0;
  return static_cast<std::int64_t>(headroom_pages_ + wanted) - free_pages();
}

bool Pager::evict_in_pause() {
  if (waiters_.empty() || !state_.pauses.waits_for_pause()) return false;
  const std::int64_t wanted = std::min(shortfall(), kMaxBurstPages);
  const auto least = static_cast<std::int64_t>(std::min(PauseGauge::kBurstPages, headroom_pages_));
  if (wanted < least || !may_evict()) return false;
  const Instant start = state_.clock.now();
  const Haul haul = evictor_.evict(wanted, wanted);
  state_.pauses.on_burst(haul, state_.clock.now() - start);
  return haul.runs > 0;
}

bool Pager::make_room() {
  const bool had_unsent = evictor_.awaits_slots();
  evictor_.send(now_);
  const bool sent = had_unsent && !evictor_.awaits_slots();

  pages_to_force_out_ = std::min(pages_to_force_out_, state_.replacement.size_of(Residency::kCold));
  const bool can_wait = state_.pauses.waits_for_pause() && free_pages() > 0 && !prefetcher_.has_requests();
  if (((shortfall() <= 0 || can_wait) && pages_to_force_out_ == 0) || !may_evict()) return sent;
  if (state_.pauses.waits_for_pause()) state_.pauses.on_no_pause();

  // A long run costs little more than a short one, so go past the shortfall rather than split it.
  const std::uint64_t max_pages =
      shortfall() > 0 ? std::max(headroom_pages_ / 2, kMinTrayPages / 2) : pages_to_force_out_;
  const bool forced = pages_to_force_out_ > 0;
  const bool found = evictor_.evict(max_pages, forced ? max_pages : eviction_runs_.size()).runs > 0;
  eviction_runs_.adapt(shortfall() > static_cast<std::int64_t>(headroom_pages_ / 2), true);
  if (forced && state_.replacement.size_of(Residency::kCold) == 0) evictor_.close_tray();
  evictor_.send(now_);
  return sent || found;
}

void Pager::publish() {
  PagingCounters& counters = *state_.counters;
  const std::uint64_t resident = state_.replacement.resident() * kPageBytes;
  const std::uint64_t buffers = (evictor_.buffer_pages() + fetcher_.buffer_pages()) * kPageBytes;
  const std::uint64_t local = resident + buffers + counters.table_bytes.get();
  counters.local_limit_bytes.set(limit_bytes_);
  counters.resident_bytes.set(resident);
  counters.far_bytes.set(state_.far_pages * kPageBytes);
  counters.local_bytes.set(local);
  counters.local_peak_bytes.raise_to(local);
}

}  // namespace farheap
