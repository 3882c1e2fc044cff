#include "core/paging/evict/evictor.h"

#include <algorithm>
#include <utility>

namespace farheap {
namespace {

// Stuck pages get another try in this proportion to the others.
constexpr std::uint64_t kPagesPerRetriedPage = 4;
constexpr std::uint64_t kRetriesPerColdPage = 2;
constexpr Page kRegionPages = 256;
constexpr Duration kRestWithoutRoom = std::chrono::milliseconds{20};

}  // namespace

Evictor::Evictor(PagingState& state) : state_(state) {
  static_assert(kMaxBufferPages <= kMaxTransferPages);
  CHECK(state.evict_frames.size() >= kFrames * kPageBytes);
  state.gaps.reserve(TakeOrder::kMaxRuns);
  for (std::uint32_t index = 0; index < kBuffers; ++index) {
    buffers_[index].kind = Transfer::Kind::kWrite;
    buffers_[index].key = &state.key;
    buffers_[index].owner = this;
    buffers_[index].first_frame = index * kMaxBufferPages;
  }
}

bool Evictor::any_in(Stage stage) const {
  return std::ranges::find(buffers_, stage, &EvictionBuffer::stage) != buffers_.end();
}

Evictor::EvictionBuffer& Evictor::filling() {
  const Stage stage = any_in(Stage::kFilling) ? Stage::kFilling : Stage::kIdle;
  EvictionBuffer& buffer = *std::ranges::find(buffers_, stage, &EvictionBuffer::stage);
  if (std::exchange(buffer.stage, Stage::kFilling) == Stage::kIdle) buffer.used = 0;
  return buffer;
}

Page& Evictor::page_in(FrameId frame) {
  const auto index = static_cast<std::size_t>(frame);
  return buffers_[index / kMaxBufferPages].holders[index % kMaxBufferPages];
}

std::uint64_t Evictor::touched_frames() const {
  std::uint64_t frames = 0;
  for (const EvictionBuffer& buffer : buffers_) frames += buffer.touched;
  return frames;
}

bool Evictor::is_possible() {
  if (state_.out_of_slots) {
    if (state_.clock.now() < next_attempt_) return false;
    Slot slot = Slot::kNone;
    if (state_.store.allocate({&slot, 1}) == 0) {
      give_up_for_a_while();
      return false;
    }
    state_.store.release(slot);
    state_.out_of_slots = false;
  }
  return state_.memory.can_take();
}

void Evictor::give_up_for_a_while() {
  state_.out_of_slots = true;
  next_attempt_ = state_.clock.now() + kRestWithoutRoom;
}

void Evictor::insist_on_cold_pages() {
  cold_retries_ = kRetriesPerColdPage * state_.replacement.size_of(Residency::kCold);
}

bool Evictor::evict(std::uint64_t max_pages) {
  CHECK(can_order());
  EvictionBuffer& buffer = filling();
  max_pages = std::min(max_pages, buffer_pages_ - std::min<std::size_t>(buffer.used, buffer_pages_ - 1));
  order_.first_frame = buffer.first_frame + buffer.used;
  order_.page_count = 0;
  std::uint64_t tried = 0;
  while (tried < max_pages && order_.run_count < TakeOrder::kMaxRuns) {
    const PageRange victims = next_victims(max_pages - tried);
    if (victims.empty()) break;
    tried += victims.size();
    order_or_keep(victims);
  }
  buffer.touched = std::max(buffer.touched, buffer.used + order_.page_count);
  if (is_taking()) state_.memory.take(order_);
  return tried > 0;
}

PageRange Evictor::next_victims(std::uint64_t max_pages) {
  Replacement& replacement = state_.replacement;
  const bool has_stuck = replacement.size_of(Residency::kStuck) > 0;
  if (has_stuck && pages_since_retry_ >= kMaxBufferPages * kPagesPerRetriedPage) {
    const PageRange stuck = replacement.next_stuck(max_pages);
    pages_since_retry_ -= stuck.size() * kPagesPerRetriedPage;
    return stuck;
  }
  const PageRange victims = replacement.next_victims(max_pages, state_.memory.takes_spans());
  if (has_stuck) pages_since_retry_ += victims.size();
  return victims;
}

void Evictor::add_run(PageRange run) {
  const Page after = order_.run_count > 0 ? order_.runs[order_.run_count - 1].end : run.end;
  bool joins = state_.memory.takes_spans() && after <= run.begin && run.begin - after < Tile::kPages &&
               state_.ranges.find(run.begin)->pages.contains(after - 1);
  for (Page page = after; joins && page < run.begin; ++page) joins = state_.table.is_absent(page);
  if (joins) state_.gaps.push_back({after, run.begin});
  order_.joins[order_.run_count] = joins;
  order_.runs[order_.run_count++] = run;
}

void Evictor::order_or_keep(PageRange victims) {
  state_.ranges.for_each(victims, [this](ManagedRange part) {
    const bool kept = (part.traits & trait::kKeptLocal) != 0;
    const bool ordered = !kept && order_.run_count < TakeOrder::kMaxRuns;
    if (ordered) add_run(part.pages);
    if (ordered && state_.probes != nullptr) state_.probes->evict(part.pages);
    for (Page page = part.pages.begin; page < part.pages.end; ++page) {
      PageEntry& entry = state_.table.at(page);
      if (ordered) {
        order_.has_copy[order_.page_count] = entry.has_slot();
        order_.copies[order_.page_count++] = entry.fingerprint();
      } else {
        state_.replacement.admit(page, entry, kept ? Residency::kKept : entry.residency());
      }
    }
  });
}

void Evictor::on_taken(const TakeReport& report) {
  CHECK(is_taking());
  state_.gaps.clear();
  order_.insists = false;
  std::size_t index = 0;
  for (const PageRange run : std::span{order_.runs}.first(std::exchange(order_.run_count, 0))) {
    for (Page page = run.begin; page < run.end; ++page, ++index) {
      follow(page, report.outcomes[index], report.fingerprints[index]);
    }
    if (report.outcomes[index - 1] == Taken::kZero) state_.table.prune(run);
  }
  if (2 * filling().used >= buffer_pages_) close_buffer();
}

void Evictor::follow(Page page, Taken outcome, Fingerprint fingerprint) {
  PageEntry& entry = state_.table.at(page);
  Replacement& replacement = state_.replacement;
  if (outcome == Taken::kSkipped || outcome == Taken::kRefused) {
    state_.keeps_copies |= entry.has_slot();
    if (outcome == Taken::kSkipped) return replacement.admit(page, entry, entry.residency());
    if (entry.residency() != Residency::kCold || cold_retries_ == 0)
      return replacement.admit(page, entry, Residency::kStuck);
    --cold_retries_;
    order_.insists = true;
    return replacement.admit(page, entry, Residency::kCold);
  }
  state_.counters.pages_evicted.add();
  if (state_.offered_bytes > 0) state_.tier.distances.on_evicted();
  replacement.note_departure(page, entry);
  if (outcome == Taken::kChanged) {
    EvictionBuffer& buffer = filling();
    state_.release(PageTable::drop_copy(entry));
    state_.table.hold_in_buffer(entry, FrameId{buffer.first_frame + buffer.used}, fingerprint);
    buffer.holders[buffer.used++] = page;
  } else if (outcome == Taken::kUnchanged && entry.has_slot()) {  // A helper that lies harms only its own.
    state_.table.mark_far(entry, replacement.departure_time());
  } else {
    if (state_.probes != nullptr) state_.probes->free(PageRange::single(page));
    state_.release(state_.table.mark_empty(entry, replacement.departure_time()));
  }
}

void Evictor::close_buffer() {
  if (is_taking() || !any_in(Stage::kFilling)) return;
  EvictionBuffer& buffer = filling();
  buffer.stage = buffer.used > 0 ? Stage::kClosed : Stage::kIdle;
  if (buffer.used > 0) state_.counters.eviction_batches.add();
}

bool Evictor::send() {
  bool progress = false;
  for (EvictionBuffer& buffer : buffers_) {
    if (buffer.stage == Stage::kClosed) progress |= try_write(buffer);
    if (buffer.stage != Stage::kReturning || !put_back(buffer)) continue;
    buffer.stage = Stage::kIdle;
    progress = true;
  }
  return progress;
}

bool Evictor::try_write(EvictionBuffer& buffer) {
  const std::span<const Page> holders = std::span{buffer.holders}.first(buffer.used);
  const std::size_t wanted = holders.size() - std::ranges::count(holders, kNoPage);
  if (wanted > 0 && !state_.transfers.can_write()) return false;
  std::array<Slot, kMaxBufferPages> slots;
  const std::size_t granted = wanted > 0 ? state_.store.allocate(std::span{slots}.first(wanted)) : 0;
  if (granted < wanted && state_.store.room() == Room::kComing) {
    for (const Slot slot : std::span{slots}.first(granted)) state_.store.release(slot);
    return false;
  }
  if (granted < wanted) give_up_for_a_while();
  for (std::size_t position = 0, count = 0; count < granted; ++position) {
    if (holders[position] == kNoPage) continue;
    buffer.ios[count] = {address_of(buffer.first_frame + position), slots[count],
                         state_.table.at(holders[position]).fingerprint(),
                         static_cast<std::uint32_t>(holders[position] / kRegionPages)};
    ++count;
  }
  buffer.pages = std::span{buffer.ios}.first(granted);
  buffer.may_compress = state_.may_compress;
  buffer.stage = granted > 0 ? Stage::kWriting : Stage::kReturning;
  if (granted > 0) state_.transfers.submit(buffer);
  return true;
}

void Evictor::on_finished(Transfer& transfer) {
  auto& buffer = static_cast<EvictionBuffer&>(transfer);
  if (!buffer.failed) state_.counters.pages_written.add(buffer.pages.size());
  for (const PageIo& io : buffer.pages) {
    Page& page = buffer.holders[(io.frame - address_of(buffer.first_frame)) / kPageBytes];
    state_.count_in(io.slot);
    if (page == kNoPage || buffer.failed) {
      state_.release(io.slot);
    } else {
      state_.table.finish_write(state_.table.at(std::exchange(page, kNoPage)), io.slot,
                                state_.replacement.departure_time());
    }
  }
  if (buffer.failed && state_.store.room() == Room::kNone) give_up_for_a_while();
  buffer.stage = Stage::kReturning;
}

bool Evictor::put_back(Page page) {
  PageEntry& entry = state_.table.at(page);
  const std::byte* const frame = address_of(static_cast<std::uint32_t>(entry.frame()));
  if (state_.install(PageRange::single(page), frame).stop == Installed::Stop::kChanging) return false;
  abandon(entry);
  state_.replacement.admit(page, entry);
  return true;
}

bool Evictor::put_back(EvictionBuffer& buffer) {
  return std::ranges::all_of(std::span{buffer.holders}.first(buffer.used),
                             [this](Page page) { return page == kNoPage || put_back(page); });
}

bool Evictor::put_all_back() {
  return std::ranges::all_of(buffers_, [this](EvictionBuffer& buffer) { return put_back(buffer); });
}

void Evictor::trim() {
  for (EvictionBuffer& buffer : buffers_) {
    if (buffer.stage != Stage::kIdle || buffer.touched == 0) continue;
    state_.memory.vacate({address_of(buffer.first_frame), std::exchange(buffer.touched, 0) * kPageBytes});
  }
}

}  // namespace farheap
