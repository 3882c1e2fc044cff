#include "core/store/transfer/replicator.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

namespace farheap {
namespace {

constexpr Duration kPollInterval = std::chrono::milliseconds{2};
constexpr Duration kRestAfterFailure = std::chrono::milliseconds{100};
constexpr unsigned kMaxMismatches = 8;

// A move's source is complete, and its target is not.
const SlabCopy* copy_on(const Slab& slab, NodeId node, bool complete) {
  const auto copy = std::ranges::find_if(
      slab.copies, [&](const SlabCopy& at) { return at.node == node && at.complete == complete; });
  return copy == slab.copies.end() ? nullptr : &*copy;
}

}  // namespace

bool Replicator::is_good(const SlabCopy& copy, Instant now) const {
  const NodeView& node = nodes_[copy.node];
  return copy.complete && node.standing != Standing::kDraining && !node.out_for(kGrace, now);
}

unsigned Replicator::good_copies(const Slab& slab, Instant now) const {
  return std::ranges::count_if(slab.copies, [&](const SlabCopy& copy) { return is_good(copy, now); });
}

// A draining copy first, so that the slab's copies stay independent of each other.
const SlabCopy* Replicator::source_for(const Slab& slab) const {
  const SlabCopy* source = nullptr;
  for (const SlabCopy& copy : slab.copies) {
    const NodeView& node = nodes_[copy.node];
    if (copy.complete && node.up() && (source == nullptr || node.standing == Standing::kDraining))
      source = &copy;
  }
  return source;
}

Instant Replicator::review(Instant now) {
  if (move_.slab != 0) review_move(now);
  Instant due = survey(now);
  if (move_.slab == 0 && now >= rest_until_) begin_rebuild(now);
  if (move_.slab == 0 && now >= rest_until_) due = std::min(due, begin_repacking(now));
  if (move_.slab == 0 && !piece_in_flight_) buffer_ = std::vector<std::byte>();

  if (move_.slab != 0 && !piece_in_flight_ && !slabs_[move_.slab].granting) due = now + kPollInterval;
  if (now < rest_until_) due = std::min(due, rest_until_);
  if (lacks_nodes_) due = std::min(due, now + NodeSet::kRefusalTime);
  return due;
}

Instant Replicator::survey(Instant now) {
  degraded_bytes_ = 0;
  for (NodeView& node : nodes_.all()) node.vital = false;
  for (Slab* slab : slabs_.all()) {
    if (!slab->formed) continue;
    if (slab->id != move_.slab) drop_surplus(*slab, now);
    const unsigned in_reach = std::ranges::count_if(
        slab->copies, [&](const SlabCopy& copy) { return copy.complete && !nodes_[copy.node].is_out(); });
    if (in_reach < wanted_copies(*slab)) degraded_bytes_ += std::uint64_t{slab->slots.used()} * kPageBytes;
    for (const SlabCopy& copy : slab->copies) nodes_[copy.node].vital |= in_reach == 0;
  }
  Instant due = kNever;
  for (const NodeView& node : nodes_.all()) {
    if (!node.is_out() || node.held_bytes == 0) continue;
    for (const Duration wait : {kGrace, options_.timeout}) {
      if (!node.out_for(wait, now)) due = std::min(due, node.down_since + wait);
    }
  }
  return due;
}

// A copy on a node that is out may be the last one soon, so it stays until another has taken its place,
// or the node has been out for so long that it has let the session go.
void Replicator::drop_surplus(Slab& slab, Instant now) {
  const auto uselessness = [&](const SlabCopy& copy) {
    return std::tuple(!copy.complete, nodes_[copy.node].is_out(), !is_good(copy, now));
  };
  while (!slab.copies.empty()) {
    const SlabCopy& worst = *std::ranges::max_element(slab.copies, {}, uselessness);
    const bool expired = nodes_[worst.node].out_for(options_.timeout, now) && source_for(slab) != nullptr;
    if (worst.complete && slab.copies.size() <= wanted_copies(slab) && !expired) return;
    slabs_.drop_copy(slab, worst);
  }
}

void Replicator::begin_rebuild(Instant now) {
  lacks_nodes_ = false;
  bool short_of_copies = false;
  std::vector<std::pair<unsigned, Slab*>> needy;
  for (Slab* slab : slabs_.all()) {
    const unsigned good = good_copies(*slab, now);
    if (slab->formed && slab->slots.used() > 0 && good < wanted_copies(*slab)) needy.emplace_back(good, slab);
  }
  std::ranges::sort(needy, {}, [](const auto& entry) { return std::pair(entry.first, entry.second->id); });
  for (const auto& [good, slab] : needy) {
    for (const SlabCopy& copy : slab->copies) nodes_.wake(nodes_[copy.node], now);
    if (source_for(*slab) == nullptr || slab->spilled) continue;
    const NodeChoice choice = choose_target(*slab, now);
    if (choice.wait) return;
    if (choice.node != nullptr) return start_move(*slab, {.target = choice.node->id});
    lacks_nodes_ = true;
    short_of_copies |= !slab->spilled && slab->copies.size() < options_.redundancy;
  }
  if (short_of_copies && !std::exchange(warned_, true)) {
    const std::string problems = nodes_.describe_problems();
    log_line("some far pages have fewer than the %u copies of FARHEAP_REDUNDANCY (%s). Add nodes or capacity",
             options_.redundancy, problems.empty() ? "there are too few nodes" : problems.c_str());
  }
}

// A node that drains must be able to end. So if no other has room the disk takes its copy, and stands in for
// any more of the slab's copies that drain later.
NodeChoice Replicator::choose_target(Slab& slab, Instant now) {
  const NodeChoice choice = nodes_.choose(slab.slots.capacity(), slab.holders(), false, now);
  const auto draining = std::ranges::find(slab.copies, Standing::kDraining,
                                          [&](const SlabCopy& copy) { return nodes_[copy.node].standing; });
  if (choice.node != nullptr || choice.wait || draining == slab.copies.end()) return choice;
  if (std::ranges::any_of(
          slab.copies, [&](const SlabCopy& copy) { return copy.complete && nodes_[copy.node].is_spill(); })) {
    slabs_.drop_copy(slab, *draining);
    return {};
  }
  nodes_.spill_if_drained();
  return nodes_.choose(slab.slots.capacity(), slab.holders(), true, now);
}

// Returns when to call again.
Instant Replicator::begin_repacking(Instant now) {
  Instant due = kNever;
  const auto begin = [&](Slab& slab) {
    const SlabCopy* const outdated = slab.outdated_copy();
    if (outdated == nullptr) return false;
    const NodeView& node = nodes_[outdated->node];
    if (node.takes_writes() && node.largest_grant_pages >= slab.slots.capacity()) {
      start_move(slab, {.source = node.id, .target = node.id, .repacks = true});
      return true;
    }
    slab.call_off_repacking();
    if (slab.outdated_copy() != nullptr && node.up()) due = now + NodeSet::kRefusalTime;
    return false;
  };
  if (std::ranges::any_of(slabs_.all(), [&](Slab* slab) { return begin(*slab); })) return kNever;

  const CompactionPolicy::Choice choice = compaction_.choose(now);
  if (choice.slab != nullptr) {
    choice.slab->slots.set_packing(choice.slab->slots.pack());
    begin(*choice.slab);
  }
  return std::min(due, choice.due);
}

void Replicator::start_move(Slab& slab, const Move& move) {
  move_ = move;
  move_.slab = slab.id;
  slab.granting = true;
  slab.moving = true;
  nodes_.request_grant(nodes_[move.target], slab.slots.capacity(), slab.id);
}

// Starts the copying once the target is granted and earlier writes are over, or ends the move.
void Replicator::review_move(Instant now) {
  Slab& slab = slabs_[move_.slab];
  if (slab.granting || piece_in_flight_) return;
  const bool finished = move_.group == slab.slots.groups();
  const SlabCopy* const source =
      move_.started || move_.repacks ? copy_on(slab, move_.source, true) : source_for(slab);
  const bool granted = copy_on(slab, move_.target, false) != nullptr;
  const bool possible = !move_.failed && granted && nodes_[move_.target].takes_writes() &&
                        source != nullptr && nodes_[source->node].up();
  if (possible && !finished && (move_.repacks || good_copies(slab, now) < wanted_copies(slab))) {
    move_.source = source->node;
    const NodeLink& from = nodes_[source->node].link;
    can_advance_ = !from.touches(source->area, Opcode::kWrite) && from.has_room(LaneKind::kBulk) &&
                   nodes_[move_.target].link.has_room(LaneKind::kBulk);
    return;
  }
  if (possible && finished) {
    std::ranges::find(slab.copies, false, &SlabCopy::complete)->complete = true;
    if (move_.repacks) slabs_.drop_copy(slab, *source);
  }
  if (!possible && move_.repacks) slab.call_off_repacking();
  if (!possible && granted) rest_until_ = now + kRestAfterFailure;
  slab.moving = false;
  move_ = {};
  can_advance_ = false;
}

bool Replicator::advance() {
  can_advance_ = false;
  const Slab& slab = slabs_[move_.slab];
  if (move_.chunk != 0 && move_.cursor == pages_.size() && !move_.failed) end_phase(slab);
  if (move_.failed || (move_.chunk == 0 && !next_chunk(slab))) return false;

  const bool at_source = move_.phase == Phase::kRead || move_.phase == Phase::kReadSource;
  const SlabCopy* const copy = copy_on(slab, at_source ? move_.source : move_.target, at_source);
  move_.failed = copy == nullptr || !nodes_[copy->node].up();
  if (move_.failed) return false;
  if (move_.cursor == 0) lay_out_pages(*copy);
  NodeLink& link = nodes_[copy->node].link;
  if (!link.has_room(LaneKind::kBulk)) return false;

  const std::uint32_t first = copy->page_of(move_.group * kChunkPages + std::countr_zero(move_.chunk));
  const std::span<const PageIo> rest = std::span(pages_).subspan(move_.cursor);
  link.enqueue(LaneKind::kBulk, {.owner = this,
                                 .node = copy->node,
                                 .opcode = move_.phase == Phase::kWrite ? Opcode::kWrite : Opcode::kRead,
                                 .ends_batch = true,
                                 .area = copy->area,
                                 .place = first + move_.cursor,
                                 .pages = rest.first(link.fit(rest))});
  piece_in_flight_ = true;
  return true;
}

// Finds the next group with a slot in use. A slab takes no new pages while it moves.
bool Replicator::next_chunk(const Slab& slab) {
  while (move_.group < slab.slots.groups() && slab.slots.used_in(move_.group) == 0) ++move_.group;
  if (move_.group == slab.slots.groups()) return false;
  move_.started = true;
  move_.chunk = slab.slots.used_in(move_.group);
  move_.phase = Phase::kRead;
  buffer_.resize(2 * kChunkPages * kPageBytes);
  return true;
}

// Takes every page that the copy has from the chunk's first slot to its last, so that they are adjacent
// there. A slot has the same frame whichever copy it is read from or written to.
void Replicator::lay_out_pages(const SlabCopy& copy) {
  const std::uint64_t kept = copy.packing != nullptr ? copy.packing->kept_in(move_.group) : ~std::uint64_t{0};
  const std::size_t half = move_.phase == Phase::kReadSource ? kChunkPages : 0;
  const std::size_t end = std::bit_width(move_.chunk);
  pages_.clear();
  for (std::size_t index = std::countr_zero(move_.chunk); index < end; ++index) {
    if ((kept >> index & 1) != 0) pages_.push_back({.frame = &buffer_[(half + index) * kPageBytes]});
  }
}

void Replicator::end_phase(const Slab& slab) {
  move_.cursor = 0;
  if (move_.phase != Phase::kReadSource) {
    move_.phase = static_cast<Phase>(static_cast<std::uint8_t>(move_.phase) + 1);
    return;
  }
  move_.chunk = 0;
  if (chunk_matches(slab)) {
    move_.mismatches = 0;
    ++move_.group;
  } else {
    move_.failed = ++move_.mismatches == kMaxMismatches;
  }
}

bool Replicator::chunk_matches(const Slab& slab) const {
  for (std::uint64_t used = slab.slots.used_in(move_.group); used != 0; used &= used - 1) {
    const std::byte* const of_target = &buffer_[std::countr_zero(used) * kPageBytes];
    if (std::memcmp(of_target, of_target + kChunkPages * kPageBytes, kPageBytes) != 0) return false;
  }
  return true;
}

void Replicator::on_finished(const Piece& piece, PieceResult outcome) {
  piece_in_flight_ = false;
  can_advance_ = true;
  move_.cursor += piece.pages.size();
  move_.failed |= outcome != PieceResult::kDone;
}

}  // namespace farheap
