#include "core/store/slots/slab_allocator.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace farheap {
namespace {

constexpr std::uint64_t kUsedPerSlab = 8;
constexpr std::uint64_t kUsedPerReserve = 16;
constexpr std::uint64_t kHeldPerHole = 4;
constexpr std::uint64_t kMaxReserveSlots = 64 * kMiB / kPageBytes;
constexpr std::uint64_t kReviewsPerReserve = 4;
// If a thread needs a page from the node that is missing, the message for that is to be the only one.
constexpr Duration kWarningDelay = std::chrono::milliseconds{1000};
constexpr std::size_t kMaxPackedSlabs = 64;
constexpr std::uint32_t kSlotsPerUsedToWiden = 4;
constexpr Duration kWideningInterval = std::chrono::microseconds{200};
constexpr Duration kWideningPatience = std::chrono::milliseconds{50};

constexpr const char* kFix = "Add nodes or capacity, or name a directory with room in FARHEAP_SPILL";

}  // namespace

bool SlabAllocator::on_allocated(std::size_t slots) {
  started_ = true;
  starved_ = false;
  short_since_ = kNever;
  allocated_ += slots;
  return allocated_ >= next_review_at_allocated_;
}

bool SlabAllocator::on_short(std::size_t wanted, Instant now) {
  started_ = true;
  short_of_ = wanted;
  if (short_since_ != kNever) return false;
  short_since_ = now;
  return true;
}

void SlabAllocator::on_written(bool failed, Instant now) {
  if (!failed) {
    failing_since_ = kNever;
    writes_overdue_ = false;
    return;
  }
  if (failing_since_ == kNever || now - failed_at_ > options_.timeout) failing_since_ = now;
  failed_at_ = now;
  writes_overdue_ = now - failing_since_ >= options_.timeout;
  if (writes_overdue_) report_lack(now);
}

NodeSet::Need SlabAllocator::need() const {
  if (short_since_ != kNever) return NodeSet::Need::kPressing;
  return searching_ ? NodeSet::Need::kSome : NodeSet::Need::kNone;
}

std::uint32_t SlabAllocator::next_slab_pages() const {
  const std::uint64_t share = slabs_.used_slots() / kUsedPerSlab;
  return std::clamp<std::uint64_t>(round_down(share, SlotMap::kGroupSlots), options_.first_slab_pages,
                                   kMaxSlabPages);
}

std::uint64_t SlabAllocator::reserve_slots() const {
  const std::uint64_t share = slabs_.used_slots() / kUsedPerReserve;
  const std::uint64_t least = std::max<std::uint64_t>(options_.first_slab_pages, short_of_);
  return std::max(least, std::min(share, kMaxReserveSlots));
}

SlabAllocator::Stock SlabAllocator::stock(bool spilled) const {
  Stock stock;
  for (const Slab* slab : slabs_.all()) {
    if (slab->spilled != spilled || !slabs_.takes_writes(*slab)) continue;
    stock.held += slab->slots.capacity();
    stock.free += slab->slots.free();
    stock.in_groups += slab->slots.free_in_groups();
  }
  return stock;
}

bool SlabAllocator::is_low(const Stock& stock) const {
  const std::uint64_t reserve = reserve_slots();
  return stock.in_groups < reserve && stock.free < std::max(reserve, stock.held / kHeldPerHole);
}

Instant SlabAllocator::review(Instant now) {
  // Believing refusals until a search is over is what makes it end.
  if (!searching_) nodes_.forget_old_refusals(now, short_since_ != kNever && !starved_);
  if (now - failed_at_ >= NodeSet::kRefusalTime) writes_overdue_ = false;
  return_empty_slabs();
  if (!started_) return warn(now);
  next_review_at_allocated_ = allocated_ + reserve_slots() / kReviewsPerReserve;
  slabs_.reconsider();
  const Search result = search(now);
  if (result != Search::kUnderWay) widening_ = 0;
  if (result == Search::kDone) return_empty_slabs();
  searching_ = result == Search::kUnderWay;
  const bool was_scarce = scarce_;
  if (!searching_) scarce_ = result == Search::kFailed;
  // The pager gets one step in which to give up the copies of resident pages.
  const Instant due = scarce_ && !was_scarce ? now : judge_shortage(result, now);
  // The replicator takes a slab up only in a review, and may be busy with another.
  const Instant widening_due = widening_ != 0 ? now + kWideningInterval : kNever;
  const Instant overdue_ends = writes_overdue_ ? failed_at_ + NodeSet::kRefusalTime : kNever;
  return std::min({due, warn(now), widening_due, overdue_ends});
}

void SlabAllocator::return_empty_slabs() {
  std::vector<Slab*> empty;
  for (Slab* slab : slabs_.all()) {
    if (slab->formed && !slab->moving && slab->slots.used() == 0) empty.push_back(slab);
  }
  std::ranges::sort(empty, {}, [](const Slab* slab) { return std::pair(~slab->slots.size(), slab->id); });
  for (Slab* slab : empty) {
    const std::uint32_t size = slab->slots.size();
    const bool usable = slabs_.takes_writes(*slab) && slab->slots.free() == size;
    const bool oversized = size > 2 * next_slab_pages();
    const bool spare = usable && (stock(slab->spilled).in_groups >= size + reserve_slots() * 3 / 2 ||
                                  (slab->spilled && !slabs_.spilling()));
    if (!usable || oversized || spare) slabs_.remove(*slab);
  }
}

SlabAllocator::Search SlabAllocator::search(Instant now) {
  for (;;) {
    const Search formed = forming_ != nullptr ? add_copy(now) : Search::kDone;
    if (formed == Search::kUnderWay) return formed;
    const Stock on_nodes = stock(false);
    if (!is_low(on_nodes)) {
      slabs_.set_spilling(false);
      return Search::kDone;
    }
    if (widen(false, now)) return Search::kUnderWay;
    if (grow(false)) continue;
    nodes_.spill_if_drained();
    slabs_.set_spilling(true);
    if (on_nodes.free >= reserve_slots() || !is_low(stock(true))) return Search::kDone;
    if (widen(true, now)) return Search::kUnderWay;
    if (!grow(true)) return Search::kFailed;
  }
}

// A packed slab lasts as long as its last page, so they would pile up in a job that keeps growing and
// shrinking. When there are many, one is therefore made whole again in place of a new slab. Returns true
// while that is worth waiting for.
bool SlabAllocator::widen(bool spill, Instant now) {
  if (const Slab* const last = slabs_.find(widening_)) {
    if (last->spilled != spill) return false;
    if (last->outdated_copy() != nullptr && now < widening_since_ + kWideningPatience) return true;
    widening_ = 0;
    if (last->outdated_copy() != nullptr || last->slots.packing() != nullptr) return false;
  }
  const std::uint32_t most = largest_new_slab(spill);
  std::size_t packed = 0;
  Slab* best = nullptr;
  for (Slab* slab : slabs_.all()) {
    if (slab->spilled != spill || slab->slots.packing() == nullptr) continue;
    ++packed;
    const std::uint32_t size = slab->slots.size();
    if (size > most || slab->slots.used() > size / kSlotsPerUsedToWiden || !slabs_.takes_writes(*slab) ||
        slab->moving)
      continue;
    if (best == nullptr || size > best->slots.size()) best = slab;
  }
  if (packed <= kMaxPackedSlabs || best == nullptr) return false;
  best->slots.set_packing(nullptr);
  widening_ = best->id;
  widening_since_ = now;
  return true;
}

std::uint32_t SlabAllocator::largest_new_slab(bool spill) const {
  const std::uint32_t wanted = spill ? next_slab_pages() : std::min(next_slab_pages(), pages_under_max());
  return nodes_.largest_slab(wanted, spill);
}

bool SlabAllocator::grow(bool spill) {
  const std::uint32_t pages = largest_new_slab(spill);
  forming_ = pages > 0 ? slabs_.add(pages, spill) : nullptr;
  return forming_ != nullptr;
}

// Takes the slab that is forming one step on. If it is given up, the search goes on with a smaller one.
SlabAllocator::Search SlabAllocator::add_copy(Instant now) {
  Slab& slab = *forming_;
  if (slab.granting) return Search::kUnderWay;
  const std::uint32_t pages = slab.slots.size();
  for (std::size_t index = slab.copies.size(); index-- > 0;) {
    if (!nodes_[slab.copies[index].node].takes_writes()) slabs_.drop_copy(slab, slab.copies[index]);
  }
  if (slab.copies.size() < (slab.spilled ? 1 : options_.redundancy)) {
    const NodeChoice choice = nodes_.choose(pages, slab.holders(), slab.spilled, now);
    if (choice.node != nullptr) {
      slab.granting = true;
      nodes_.request_grant(*choice.node, pages, slab.id);
    }
    if (choice.node != nullptr || choice.wait) return Search::kUnderWay;
    const std::uint32_t fits = nodes_.largest_slab(pages, slab.spilled);
    if (slab.copies.empty() || (fits > 0 && fits < pages)) {
      slabs_.remove(*std::exchange(forming_, nullptr));
      return Search::kFailed;
    }
  }
  std::exchange(forming_, nullptr)->formed = true;
  return Search::kDone;
}

std::uint32_t SlabAllocator::pages_under_max() const {
  if (options_.remote_max_bytes == 0) return kMaxSlabPages;
  const std::uint32_t record_bytes = nodes_.max_record_bytes();
  std::uint64_t taken = 0;
  for (const Slab* slab : slabs_.all()) {
    if (!slab->spilled) taken += area_bytes(slab->held_pages(), record_bytes);
  }
  const std::uint64_t most_each = std::numeric_limits<std::uint64_t>::max() / process_count_;
  const std::uint64_t for_all = std::min(options_.remote_max_bytes, most_each) * process_count_;
  const std::uint64_t allowed = round_down(for_all / options_.redundancy, kPageBytes);
  const std::uint64_t pages = (allowed - std::min(allowed, taken)) / record_bytes;
  return round_down(std::min<std::uint64_t>(pages, kMaxSlabPages), SlotMap::kGroupSlots);
}

// An outage is waited out, so that it changes nothing but the time, and so is a node that may soon have room.
// Any other lack of room is final until something changes.
Instant SlabAllocator::judge_shortage(Search search, Instant now) {
  if (short_since_ == kNever || slabs_.has_free(short_of_)) {
    short_since_ = kNever;
    starved_ = false;
    return kNever;
  }
  const bool in_outage = std::ranges::any_of(nodes_.all(), [&](const NodeView& node) {
    const bool away = node.was_reached && (node.reach == Reach::kConnecting || node.reach == Reach::kDown);
    return away && node.standing == Standing::kActive && now - node.down_since < options_.timeout;
  });
  // The free slots of a slab that is being repacked come back when that is over.
  const bool repacking = std::ranges::any_of(
      slabs_.all(), [](const Slab* slab) { return slab->moving && slab->outdated_copy() != nullptr; });
  const Instant deadline = short_since_ + options_.timeout;
  const bool hopeless =
      search == Search::kFailed && !in_outage && !repacking && !nodes_.may_soon_have_room(now);
  if (!starved_ && (hopeless || now >= deadline)) {
    starved_ = true;
    report_lack(now);
  }
  return starved_ ? now + NodeSet::kRefusalTime : std::min(deadline, now + NodeSet::kPressingRefusalTime);
}

void SlabAllocator::report_lack(Instant now) {
  if (!cause_.empty()) return;
  cause_ = nodes_.describe_problems();
  if (pages_under_max() == 0)
    cause_ = "FARHEAP_REMOTE_MAX is reached" + (cause_.empty() ? "" : "; " + cause_);
  if (cause_.empty()) cause_ = writes_overdue_ ? "writes keep failing" : "no node has granted any";
  if (options_.strict) {
    fatal("no room for far pages (%s), and FARHEAP_STRICT forbids passing the local limit. %s",
          cause_.c_str(), kFix);
  }
  warn_at_ = std::ranges::any_of(nodes_.all(), &NodeView::vital) ? now + kWarningDelay : now;
}

Instant SlabAllocator::warn(Instant now) {
  if (now < warn_at_) return warn_at_;
  log_line("no room for far pages (%s), so they stay local, past the limit. %s", cause_.c_str(), kFix);
  return warn_at_ = kNever;
}

}  // namespace farheap
