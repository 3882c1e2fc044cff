// The pager's phases. Its view of the address space is in pager_mappings.cpp.
#include "core/paging/pager.h"

#include <algorithm>
#include <utility>

#include "core/base/workers.h"
#include "core/paging/policy/path_policy.h"
#include "core/store/tier/tier_host.h"

namespace farheap {
namespace {

// Shares of the limit, as divisors.
constexpr std::uint64_t kBufferDivisor = 32;
constexpr std::uint64_t kHeadroomDivisor = 16;
constexpr std::uint64_t kReadAheadDivisor = 4;
constexpr std::uint64_t kLeastResidentDivisor = 4;
constexpr std::uint64_t kRecordTablesDivisor = 8;

constexpr std::uint64_t kMinBufferPages = 16;
constexpr std::uint64_t kHeadroomPages = 1024;
constexpr std::uint64_t kReadAheadPages = 2048;
constexpr std::uint64_t kReadAheadPagesOfThread = 512;
// For what tables grow by in one turn.
constexpr std::uint64_t kMarginPages = 16;
constexpr std::size_t kUsualWaiters = 256;

bool is_unrequested(PageState state) { return state == PageState::kFar || state == PageState::kEmpty; }

}  // namespace

Pager::Pager(const PagerParts& parts, std::uint64_t limit_bytes) : state_(parts) {
  waiters_.reserve(kUsualWaiters);
  set_limit(limit_bytes);
}

Pager::Pager(const PagerParts& parts, const Pager& parent) : state_(parts, parent.state_) {
  CHECK(count(PageState::kTaking) + count(PageState::kLeaving) == 0);
  waiters_.reserve(kUsualWaiters);
  // What is on its way to the parent does not come here.
  const Page first = count(PageState::kArriving) > 0 ? 0 : kPageLimit;
  state_.table.for_each({first, kPageLimit}, [this](Page /*page*/, PageEntry& entry) {
    if (!entry.is(PageState::kArriving)) return;
    if (entry.has_slot()) return state_.table.mark_far(entry, state_.replacement.departure_time());
    state_.release(state_.table.mark_empty(entry));
  });
  change_traits(kAllPages, 0, trait::kNotInherited);
  set_limit(parent.limit_bytes_);
}

void Pager::set_limit(std::uint64_t limit_bytes) {
  limit_bytes_ = limit_bytes;
  apply_limit();
  publish();
}

void Pager::apply_limit() {
  const std::uint64_t limit_pages = limit_bytes_ / kPageBytes;
  const std::uint64_t spare_pages = limit_pages / kBufferDivisor;
  buffer_pages_ = std::clamp(spare_pages / 2, kMinBufferPages, Evictor::kMaxBufferPages);
  // Taking a shared page costs two: the process's own copy, and a frame.
  const std::uint64_t affordable = std::max<std::int64_t>(state_.room.free_pages / 2, kMinBufferPages);
  evictor_.set_buffer_pages(state_.room.is_shared ? std::min(buffer_pages_, affordable) : buffer_pages_);
  const Path path = state_.store.path();
  const std::uint64_t batches = std::min(spare_pages, most_pages_queued(path)) / FetchBatch::kMaxPages;
  fetcher_.set_bulk_batches(std::clamp<std::uint64_t>(batches, 2, Fetcher::kMaxBulkBatches));
  offer_to_tier();
  const std::uint64_t own_pages =
      Evictor::kBuffers * buffer_pages_ + (table_bytes() + tier_bytes_soon()) / kPageBytes + kMarginPages;
  // A sparse heap can have tables as large as the limit, and must still run. But while the job has no room,
  // only eviction lets a fault go on.
  const std::uint64_t least_pages = state_.room.free_pages > 0 ? limit_pages / kLeastResidentDivisor : 0;
  budget_pages_ = std::max({limit_pages - std::min(limit_pages, own_pages), least_pages, kMinBudgetPages});
  headroom_pages_ = std::min(budget_pages_ / kHeadroomDivisor, kHeadroomPages + 2 * pages_in_flight(path));
  state_.replacement.set_capacity(budget_pages_ - headroom_pages_);
  const std::uint64_t ahead = std::max(kReadAheadPages, kReadAheadPagesOfThread * prefetcher_.threads());
  prefetcher_.set_allowance(std::min(budget_pages_ / kReadAheadDivisor, ahead), path);
}

// A process pays for no more of the tier than its own pages could take, and resident pages come first.
void Pager::offer_to_tier() {
  const auto share = static_cast<std::uint64_t>(static_cast<double>(limit_bytes_) * state_.tier.wanted_share);
  const std::uint64_t taken =
      limit_bytes_ / kLeastResidentDivisor + table_bytes() + Evictor::kBuffers * buffer_pages_ * kPageBytes;
  const std::uint64_t offer =
      std::min({share, state_.slots.compressed() * kPageBytes, limit_bytes_ - std::min(limit_bytes_, taken)});
  state_.tier.offered_bytes += offer - std::exchange(state_.offered_bytes, offer);
  state_.may_compress = share_by_references(state_.tier.table_bytes) < limit_bytes_ / kRecordTablesDivisor;
}

std::uint64_t Pager::share_by_references(std::uint64_t bytes) const {
  return TierAccount::part_of(bytes, state_.slots.compressed(), state_.tier.references);
}

std::uint64_t Pager::tier_bytes() const {
  return TierAccount::part_of(state_.tier.used_bytes, state_.offered_bytes, state_.tier.offered_bytes);
}

// Pages that have left are charged before they are compressed, so that their room is not given out twice.
std::uint64_t Pager::tier_bytes_soon() const {
  return tier_bytes() + (state_.offered_bytes > 0 ? count(PageState::kLeaving) * kMaxRecordBytes : 0);
}

std::uint64_t Pager::table_bytes() const {
  return state_.table.bytes() + state_.replacement.bytes() + prefetcher_.bytes() +
         share_by_references(state_.tier.table_bytes);
}

std::uint64_t Pager::paged_in() const {
  return state_.replacement.evictable() + count(PageState::kTaking) + count(PageState::kArriving);
}

void Pager::charge_job() {
  const std::uint64_t pages =
      paged_in() + evictor_.touched_frames() + (table_bytes() + tier_bytes_soon()) / kPageBytes;
  const auto growth = static_cast<std::int64_t>(pages - std::exchange(charged_pages_, pages));
  if (growth > 0 || !state_.room.is_shared) state_.room.free_pages -= growth;
}

// The process's limit yields when no page can be evicted. The job's room is the budget's to open.
bool Pager::has_room(std::uint64_t pages) {
  if (mode_ != Mode::kPaging) return true;
  const auto wanted = static_cast<std::int64_t>(std::min(pages, budget_pages_));
  if (free_pages() < wanted && evictor_.is_possible()) return false;
  return state_.room.free_pages >= wanted || paged_in() + pages <= kMinBudgetPages;
}

void Pager::on_taken(const TakeReport& report) {
  evictor_.on_taken(report);
  charge_job();  // Before any process of the job looks for room.
}

void Pager::on_fault(Page page, std::uint32_t thread) {
  if (std::ranges::find(waiters_, page, &Waiter::page) != waiters_.end()) return;
  const std::optional<ManagedRange> managed = state_.ranges.find(page);
  const PageState state = state_.table.state_of(page);
  if (!managed || state == PageState::kResident) {
    // Nearly always an outdated report. Otherwise the kernel has dropped the page since, and it is zero.
    if (state_.install(PageRange::single(page), nullptr).stop == Installed::Stop::kChanging)
      state_.memory.wake(page);
    return;
  }
  state_.counters.faults.add();
  if (state_.probes != nullptr) state_.probes->fault(page);
  if (state == PageState::kFar) state_.counters.major_faults.add();
  const Instant now = state_.clock.now();
  const bool may_bring_more = is_unrequested(state) && mode_ == Mode::kPaging;
  const auto verdict = may_bring_more ? prefetcher_.on_fault(page, *managed, thread) : Prefetcher::Verdict{};
  waiters_.push_back({.page = page,
                      .since = now,
                      .in_stream = verdict.in_stream,
                      .awaits_batch = verdict.in_next_batch,
                      .met_helper = state == PageState::kTaking});
}

// Reading ahead comes first, since a stream's next batch may hold the very page that a thread waits for.
bool Pager::request() {
  // Another process may have found slots scarce, and the next poll decides whether the store is full.
  bool busy = shed_copies_if_scarce();
  bool is_reading_ahead = false;
  for (std::size_t left = parallel_width(); left > 0 && (mode_ == Mode::kRecalling ? recall() : read_ahead());
       --left) {
    charge_job();
    busy = true;
    is_reading_ahead = mode_ == Mode::kPaging;
  }
  busy |= retire_waiters([&](Waiter& waiter) { return serve(waiter, is_reading_ahead); });
  charge_job();
  return busy;
}

bool Pager::complete() {
  bool busy = fetcher_.install();
  // Before eviction can take again a page that a thread has just been given.
  retire_waiters([this](const Waiter& waiter) { return has_page(waiter); });
  const std::uint64_t budget = budget_pages_;
  apply_limit();
  busy |= budget_pages_ > budget && !waiters_.empty();  // They were refused under the old one.
  busy |= make_room();
  busy |= shed_copies_if_scarce();
  const std::uint64_t charged = charged_pages_;
  publish();
  return busy || charged_pages_ < charged;  // Any process of the job may be waiting for that room.
}

bool Pager::is_waiting() {
  if (!is_quiet() || !waiters_.empty() || prefetcher_.has_work() || evictor_.has_unsent()) return true;
  if (mode_ == Mode::kRecalling && !is_home()) return true;
  if (state_.keeps_copies && state_.store.is_scarce()) return true;
  return (shortfall() > 0 || pages_to_force_out_ > 0) && can_evict();
}

bool Pager::read_ahead() {
  if (mode_ != Mode::kPaging || !prefetcher_.has_work() || !fetcher_.can_bring()) return false;
  // The thread that has waited longest for a stream goes first, with as much as there is room for.
  bool is_awaited = false;
  for (Waiter& waiter : waiters_) {
    if (!waiter.awaits_batch) continue;
    is_awaited = is_unrequested(state_.table.state_of(waiter.page)) && prefetcher_.promote(waiter.page);
    if (is_awaited) break;
    waiter.awaits_batch = false;
  }
  const std::uint64_t others = std::ranges::count(waiters_, false, &Waiter::awaits_batch);
  std::uint64_t pages = prefetcher_.batch_pages();
  while (is_awaited && pages > 1 && !has_room(pages + others)) pages /= 2;
  if (!has_room(pages + others)) return false;
  prefetcher_.advance(pages, !waiters_.empty());
  return true;
}

// Each pass begins with a demand read, which waits out an outage or ends the process.
bool Pager::recall() {
  const auto is_far = [](const PageEntry& entry) { return entry.is(PageState::kFar); };
  if (count(PageState::kFar) == 0 || !fetcher_.can_bring() || !fetcher_.can_demand()) return false;
  recall_from_ = state_.table.find_first({recall_from_, kPageLimit}, is_far);
  if (recall_from_ == kPageLimit) {
    if (!fetcher_.is_idle()) return false;
    recall_from_ = state_.table.find_first(kAllPages, is_far);
    fetcher_.demand(recall_from_, Arrival::kDemand);
    return true;
  }
  std::array<Page, FetchBatch::kMaxPages> pages;
  std::size_t size = 0;
  for (; size < pages.size() && recall_from_ < kPageLimit; ++size) {
    pages[size] = recall_from_;
    recall_from_ = state_.table.find_first({recall_from_ + 1, kPageLimit}, is_far);
  }
  fetcher_.bring(std::span{pages}.first(size), Arrival::kStream);
  return true;
}

template <typename IsServed>
bool Pager::retire_waiters(IsServed is_served) {
  return 0 < std::erase_if(waiters_, [&](Waiter& waiter) {
           if (!is_served(waiter)) return false;
           const auto waited = static_cast<std::uint64_t>((state_.clock.now() - waiter.since).count());
           state_.counters.fault_latency_ns.record(waited);
           state_.counters.stall_ns.add(waited);
           return true;
         });
}

bool Pager::has_page(const Waiter& waiter) {
  if (state_.table.state_of(waiter.page) != PageState::kResident) return false;
  if (waiter.met_helper) state_.memory.wake(waiter.page);
  return true;
}

bool Pager::serve(Waiter& waiter, bool is_reading_ahead) {
  if (has_page(waiter)) return true;
  const PageState state = state_.table.state_of(waiter.page);
  if (state == PageState::kArriving) fetcher_.promote(state_.table.at(waiter.page));
  if (state == PageState::kArriving || state == PageState::kTaking || !has_room(1)) return false;
  // Many threads that were each given a page at a time would leave no time for their batches.
  if (is_reading_ahead && waiter.awaits_batch && is_unrequested(state)) return false;

  PageEntry& entry = state_.table.at(waiter.page);
  if (state == PageState::kFar) {
    if (fetcher_.can_demand())
      fetcher_.demand(waiter.page, waiter.in_stream ? Arrival::kStream : Arrival::kDemand);
    return false;
  }
  if (state == PageState::kLeaving) {
    if (state_.is_in_gap(PageRange::single(waiter.page))) return false;
    state_.replacement.note_arrival(waiter.page, entry, Arrival::kDemand);
    return evictor_.put_back(waiter.page);
  }
  const Installed done = state_.install(PageRange::single(waiter.page), nullptr);
  if (done.pages > 0) note_present(PageRange::single(waiter.page));
  return done.stop != Installed::Stop::kChanging;
}

// A copy of a resident page only saves a write, so it goes when slots are short. True if any did.
bool Pager::shed_copies_if_scarce() {
  if (!state_.keeps_copies || !state_.store.is_scarce()) return false;
  state_.keeps_copies = false;
  state_.table.for_each(kAllPages, [this](Page /*page*/, PageEntry& entry) {
    if (entry.is(PageState::kResident)) state_.release(PageTable::drop_copy(entry));
  });
  return true;
}

std::int64_t Pager::shortfall() const {
  const std::uint64_t wanted = prefetcher_.has_work() ? prefetcher_.batch_pages() + waiters_.size() : 0;
  return static_cast<std::int64_t>(std::min(headroom_pages_ + wanted, budget_pages_)) - free_pages();
}

bool Pager::make_room() {
  const std::uint64_t cold_pages = state_.replacement.size_of(Residency::kCold);
  if (pages_to_force_out_ > 0 && !is_taking()) {
    pages_to_force_out_ = std::min(pages_to_force_out_, cold_pages);
    if (pages_to_force_out_ == 0) evictor_.close_buffer();
  }
  const bool sent = evictor_.send();
  const std::int64_t lacking = shortfall();
  if ((lacking <= 0 && pages_to_force_out_ == 0) || !evictor_.can_order() || !can_evict()) return sent;
  // Waking the helper costs as much as taking dozens of pages, so go past the shortfall.
  const std::uint64_t pages =
      lacking > 0 ? std::max<std::uint64_t>(lacking, headroom_pages_ / 2) : pages_to_force_out_;
  const bool tried = evictor_.evict(pages);
  if (state_.room.is_shared) state_.room.free_pages -= static_cast<std::int64_t>(count(PageState::kTaking));
  return tried || sent;
}

// Runs that are found apart would make no spans.
bool Pager::search_ahead() {
  return mode_ == Mode::kPaging && shortfall() > -static_cast<std::int64_t>(2 * buffer_pages_) &&
         !state_.memory.takes_spans() && state_.replacement.search_ahead();
}

void Pager::trim() {
  evictor_.close_buffer();
  evictor_.trim();
  state_.slots.refresh();
  publish();
}

void Pager::publish() {
  offer_to_tier();
  charge_job();
  PagingCounters& counters = state_.counters;
  const std::uint64_t resident = (state_.replacement.resident() + count(PageState::kTaking)) * kPageBytes;
  const std::uint64_t tier = tier_bytes();
  const std::uint64_t local = resident + evictor_.touched_frames() * kPageBytes + table_bytes() + tier;
  counters.local_limit_bytes.set(limit_bytes_);
  counters.table_bytes.set(table_bytes());
  counters.tier_bytes.set(tier);
  counters.tier_peak_bytes.raise_to(tier);
  counters.resident_bytes.set(resident);
  counters.far_bytes.set(count(PageState::kFar) * kPageBytes);
  counters.local_bytes.set(local);
  counters.local_peak_bytes.raise_to(local);
  counters.remote_bytes.set(state_.slots.on_nodes() * kPageBytes +
                            share_by_references(state_.tier.node_bytes));
  counters.remote_peak_bytes.raise_to(counters.remote_bytes.get());
  counters.spilled_bytes.set(state_.slots.on_disk() * kPageBytes +
                             share_by_references(state_.tier.disk_bytes));
}

}  // namespace farheap
