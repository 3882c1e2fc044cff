#include "core/store/nodes/node_link.h"

#include <algorithm>
#include <bit>

namespace farheap {
namespace {

constexpr std::uint32_t kMaxUrgentPieces = 64;
constexpr std::uint32_t kMaxBulkPieces = 256;
constexpr std::size_t kMaxBatchInstructions = 64;
constexpr std::size_t kMaxBatchSegments = 2 * kMaxPiecePages;
constexpr Duration kLatencyHalfLife = std::chrono::seconds{1};
constexpr int kLatencySmoothing = 4;
// A silence is a stall only if it is also this many times the node's usual latency.
constexpr int kStallLatencies = 8;

std::uint64_t tag_of(LaneKind lane, std::uint32_t position) {
  return std::uint64_t{position} << 1 | static_cast<std::uint64_t>(lane);
}

void add(const ChannelCounters& part, ChannelCounters& total) {
  total.doorbells += part.doorbells;
  total.write_doorbells += part.write_doorbells;
  total.notifications += part.notifications;
  total.bytes_read += part.bytes_read;
  total.bytes_written += part.bytes_written;
}

bool follows(const PageIo& page, const PageIo& before) { return page.frame == before.frame + kPageBytes; }

void append_segments(std::span<const PageIo> pages, std::vector<Segment>& segments) {
  for (std::size_t index = 0; index < pages.size(); ++index) {
    if (index == 0 || !follows(pages[index], pages[index - 1])) segments.push_back({pages[index].frame});
    segments.back().bytes += kPageBytes;
  }
}

}  // namespace

void NodeLink::attach(std::unique_ptr<Channel> channel) {
  CHECK(channel_ == nullptr && !busy());
  limits_ = channel->limits();
  CHECK(!limits_.needs_registration && limits_.max_instruction_bytes >= kPageBytes);
  lane(LaneKind::kUrgent).entries.resize(std::bit_floor(std::min(limits_.max_in_flight, kMaxUrgentPieces)));
  lane(LaneKind::kBulk).entries.resize(std::bit_floor(std::min(limits_.max_in_flight, kMaxBulkPieces)));
  batch_.reserve(kMaxBatchInstructions);
  segments_.reserve(kMaxBatchSegments);
  completions_.resize(kMaxReaped);
  channel_ = std::move(channel);
  has_delivered_ = false;
}

void NodeLink::detach() {
  add(channel_->counters(), earlier_);
  channel_.reset();
  has_work_ = false;
  bool was_writing = false;
  for (Ring& ring : lanes_) {
    ring.posted = ring.tail;
    while (ring.busy()) {
      was_writing |= ring.at(ring.head).piece.opcode == Opcode::kWrite;
      finish(ring, ring.at(ring.head), PieceResult::kCutOff);
    }
  }
  if (was_writing) ++failed_writes_;
}

std::size_t NodeLink::fit(std::span<const PageIo> pages) const {
  const std::size_t most =
      std::min({pages.size(), kMaxPiecePages, limits_.max_instruction_bytes / kPageBytes});
  if (most <= limits_.max_segments) return most;
  std::uint32_t segments = 1;
  for (std::size_t count = 1; count < most; ++count) {
    if (!follows(pages[count], pages[count - 1]) && ++segments > limits_.max_segments) return count;
  }
  return most;
}

bool NodeLink::touches(const RemoteArea& area, Opcode opcode) const {
  for (const Ring& ring : lanes_) {
    for (std::uint32_t position = ring.head; position != ring.tail; ++position) {
      const Entry& entry = ring.at(position);
      if (entry.open && entry.piece.area.id == area.id && entry.piece.opcode == opcode) return true;
    }
  }
  return false;
}

void NodeLink::enqueue(LaneKind which, const Piece& piece) {
  CHECK(has_room(which));
  Ring& ring = lane(which);
  ring.at(ring.tail++) = {.piece = piece, .open = true};
  if (piece.may_fail_over) ++ring.may_fail_over;
  has_work_ = true;
}

void NodeLink::promote(const PieceOwner* owner, std::uint32_t cookie, bool may_fail_over) {
  Ring& ring = lane(LaneKind::kBulk);
  for (std::uint32_t position = ring.head; position != ring.tail; ++position) {
    Entry& entry = ring.at(position);
    if (!entry.open || entry.promoted || entry.piece.owner != owner || entry.piece.cookie != cookie) continue;
    entry.promoted = true;
    entry.piece.may_fail_over = may_fail_over;
    if (may_fail_over) ++ring.may_fail_over;
    if (position - ring.head < ring.posted - ring.head) channel_->promote(tag_of(LaneKind::kBulk, position));
    has_work_ = true;
  }
}

void NodeLink::post(Instant now) {
  for (const LaneKind which : {LaneKind::kUrgent, LaneKind::kBulk}) {
    while (lane(which).posted != lane(which).tail && post_batch(which, now)) {
    }
  }
}

// Returns false if the channel took less than it was offered.
bool NodeLink::post_batch(LaneKind which, Instant now) {
  Ring& ring = lane(which);
  batch_.clear();
  segments_.clear();
  for (std::uint32_t position = ring.posted; position != ring.tail; ++position) {
    const Piece& piece = ring.at(position).piece;
    const std::size_t first = segments_.size();
    if (batch_.size() == kMaxBatchInstructions || first + piece.pages.size() > kMaxBatchSegments) break;
    append_segments(piece.pages, segments_);
    const Mark bulk_mark = piece.ends_batch ? Mark::kBarrier : Mark::kNone;
    batch_.push_back({.tag = tag_of(which, position),
                      .opcode = piece.opcode,
                      .mark = which == LaneKind::kUrgent ? Mark::kUrgent : bulk_mark,
                      .area = piece.area,
                      .offset = std::uint64_t{piece.place} * kPageBytes,
                      .segments = std::span(segments_).subspan(first)});
  }
  if (which == LaneKind::kBulk) batch_.back().mark = Mark::kBarrier;

  if (ring.head == ring.posted) ring.last_progress = now;
  const std::size_t accepted = channel_->post(batch_);
  for (std::size_t index = 0; index < accepted; ++index) {
    Entry& entry = ring.at(ring.posted++);
    entry.posted_at = now;
    if (entry.promoted) channel_->promote(batch_[index].tag);
  }
  return accepted == batch_.size();
}

std::size_t NodeLink::reap(Instant now) {
  const std::size_t count = channel_->poll(completions_);
  for (std::size_t index = 0; index < count; ++index) complete(completions_[index], now);
  const bool unposted =
      std::ranges::any_of(lanes_, [](const Ring& ring) { return ring.posted != ring.tail; });
  has_work_ = count == completions_.size() || (count > 0 && unposted);
  return count;
}

void NodeLink::complete(const Completion& completion, Instant now) {
  // The store detaches a broken channel, and only then may owners hear of it and reuse their frames.
  if (completion.error != Error::kNone && channel_->broken()) return;
  const auto which = static_cast<LaneKind>(completion.tag & 1);
  Ring& ring = lane(which);
  Entry& entry = ring.at(completion.tag >> 1);
  CHECK(entry.open);
  const bool done = completion.error == Error::kNone;
  ring.last_progress = now;
  has_delivered_ |= done;
  if (entry.piece.opcode == Opcode::kWrite) failed_writes_ = done ? 0 : failed_writes_ + 1;
  if (which == LaneKind::kUrgent) {
    const Duration smoothed = latency(now);
    latency_ = smoothed + (now - entry.posted_at - smoothed) / kLatencySmoothing;
    latency_sampled_at_ = now;
    meter_.on_demand_read(entry.posted_at, now);
  } else {
    meter_.on_bulk_piece(entry.piece.pages.size(), entry.posted_at, now);
  }
  finish(ring, entry, done ? PieceResult::kDone : PieceResult::kRefused);
}

void NodeLink::finish(Ring& ring, Entry& entry, PieceResult outcome) {
  const Piece piece = entry.piece;
  entry.open = false;
  if (piece.may_fail_over) --ring.may_fail_over;
  while (ring.head != ring.posted && !ring.at(ring.head).open) ++ring.head;
  piece.owner->on_finished(piece, outcome);
}

Instant NodeLink::stall_time(Duration patience, Duration failover_patience) const {
  Instant earliest = kNever;
  for (const Ring& ring : lanes_) {
    if (ring.head == ring.posted) continue;
    const Duration may_fail_over =
        std::min(patience, std::max(failover_patience, kStallLatencies * latency_));
    earliest = std::min(earliest, ring.last_progress + (ring.may_fail_over > 0 ? may_fail_over : patience));
  }
  return earliest;
}

void NodeLink::note_stall(Instant now) {
  for (const Ring& ring : lanes_) {
    if (ring.head != ring.posted) latency_ = std::max(latency_, now - ring.last_progress);
  }
  latency_sampled_at_ = now;
}

Duration NodeLink::latency(Instant now) const {
  const std::int64_t halvings = (now - latency_sampled_at_) / kLatencyHalfLife;
  return Duration{latency_.count() >> std::min<std::int64_t>(halvings, 62)};
}

void NodeLink::add_counters(ChannelCounters& total) const {
  add(earlier_, total);
  if (channel_ != nullptr) add(channel_->counters(), total);
}

}  // namespace farheap
