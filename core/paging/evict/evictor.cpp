#include "core/paging/evict/evictor.h"

#include <utility>

#include "core/base/log.h"

namespace farheap {
namespace {

// Stuck pages get another try in this proportion to the others.
constexpr std::uint64_t kPagesPerRetriedPage = 4;
// Pages that are hashed together are fetched from RAM together, which is three times as fast.
constexpr std::size_t kPagesExaminedTogether = 16;
constexpr Duration kRestWithoutRoom = std::chrono::milliseconds{20};

}  // namespace

Evictor::Evictor(PagingState& state) : state_(state) {
  static_assert(kTrayPages <= kMaxTransferPages);
  CHECK(state.evict_frames.size() >= kFrameBytes);
  unsent_.reserve(kMaxTrays);
  for (std::uint32_t index = 0; index < kMaxTrays; ++index) {
    EvictionBuffer& tray = trays_[index];
    tray.kind = Transfer::Kind::kWrite;
    tray.first_stamp = index * kTrayPages;
    tray.frames = state.evict_frames.data() + tray.first_stamp * kPageBytes;
    tray.owners.reserve(kTrayPages);
    tray.ios.reserve(kTrayPages);
    tray.positions.reserve(kTrayPages);
    idle_.push_back(&tray);
  }
}

bool Evictor::is_possible(Instant now) {
  if (state_.out_of_slots) {
    if (now < next_attempt_) return false;
    Slot slot = Slot::kNone;
    if (state_.store.allocate({&slot, 1}) == 0) {
      give_up_for_a_while(now);
      return false;
    }
    state_.store.release(slot);
    state_.out_of_slots = false;
  }
  return state_.memory.can_take();
}

void Evictor::give_up_for_a_while(Instant now) {
  state_.out_of_slots = true;
  next_attempt_ = now + kRestWithoutRoom;
}

Haul Evictor::evict(std::uint64_t max_pages, std::uint64_t max_runs) {
  Haul haul;
  while (haul.runs < max_runs && haul.pages < max_pages && has_tray()) {
    const std::size_t used = open_ != nullptr ? open_->owners.size() : 0;
    const PageRange victims =
        next_victims(std::min(max_pages - haul.pages, tray_pages_ - std::min(used, tray_pages_ - 1)));
    if (victims.empty()) break;
    ++haul.runs;
    haul.pages += victims.size();
    take_or_keep(victims);
    if (open_ != nullptr && open_->owners.size() >= tray_pages_) close_tray();
  }
  state_.pauses.on_haul(haul);
  return haul;
}

PageRange Evictor::next_victims(std::uint64_t max_pages) {
  Replacement& replacement = state_.replacement;
  if (replacement.size_of(Residency::kStuck) > 0 && pages_since_retry_ >= kTrayPages * kPagesPerRetriedPage) {
    const PageRange stuck = replacement.next_stuck(max_pages);
    pages_since_retry_ -= stuck.size() * kPagesPerRetriedPage;
    return stuck;
  }
  const PageRange victims = replacement.next_victims(max_pages);
  if (replacement.size_of(Residency::kStuck) > 0) pages_since_retry_ += victims.size();
  return victims;
}

void Evictor::take_or_keep(PageRange victims) {
  state_.ranges.for_each(victims, [this](ManagedRange part) {
    if ((part.traits & trait::kKeptLocal) == 0) return take(part.pages);
    for (Page page = part.pages.begin; page < part.pages.end; ++page) {
      state_.replacement.admit(page, state_.table.at(page), Residency::kKept);
    }
  });
}

void Evictor::take(PageRange run) {
  if (open_ == nullptr) {
    open_ = idle_.back();
    idle_.pop_back();
  }
  if (state_.probes != nullptr) state_.probes->evict(run);
  EvictionBuffer& tray = *open_;
  std::array<Taken, kTrayPages> outcomes;
  state_.memory.take(run, tray.frame(tray.owners.size()), std::span{outcomes}.first(run.size()));
  buffer_pages_ += run.size();

  for (Page page = run.begin; page < run.end; ++page) {
    PageEntry& entry = state_.table.at(page);
    const std::size_t position = tray.owners.size();
    tray.owners.push_back(kNoPage);
    const Taken outcome = outcomes[page - run.begin];
    if (outcome == Taken::kRefused) {
      state_.replacement.admit(page, entry, Residency::kStuck);
      continue;
    }
    state_.counters->pages_evicted.add();
    state_.replacement.note_departure(page, entry);
    if (outcome == Taken::kHole) {
      become_empty(entry);
    } else {
      tray.owners.back() = page;
      entry.stamp = tray.first_stamp + position;
    }
  }
}

void Evictor::examine(EvictionBuffer& tray) {
  const auto warm_up = [&tray](std::size_t position) {
    if (position < tray.owners.size()) prefetch_start_of(tray.frame(position));
  };
  for (std::size_t ahead = 0; ahead < kPagesExaminedTogether; ++ahead) warm_up(tray.examined + ahead);
  for (std::size_t& position = tray.examined; position < tray.owners.size(); ++position) {
    warm_up(position + kPagesExaminedTogether);
    if (tray.owners[position] == kNoPage) continue;
    PageEntry& entry = state_.table.at(tray.owners[position]);
    if (needs_write(entry, tray.frame(position))) continue;
    tray.owners[position] = kNoPage;
    entry.stamp = state_.replacement.stamp();
  }
}

void Evictor::become_empty(PageEntry& entry) {
  state_.release_slot(entry);
  entry.state = PageState::kEmpty;
}

bool Evictor::needs_write(PageEntry& entry, const std::byte* frame) {
  if (is_zero_page(frame)) {
    become_empty(entry);
    return false;
  }
  const Fingerprint fingerprint = fingerprint_of(state_.key, frame);
  if (entry.slot != Slot::kNone && fingerprint == entry.fingerprint) {
    entry.state = PageState::kFar;
    ++state_.far_pages;
    return false;
  }
  state_.release_slot(entry);
  entry.fingerprint = fingerprint;
  return true;
}

void Evictor::close_tray() {
  if (open_ == nullptr) return;
  state_.counters->eviction_batches.add();
  unsent_.push_back(open_);
  open_ = nullptr;
}

void Evictor::send(Instant now) {
  if (open_ != nullptr && open_->owners.size() - open_->examined >= kPagesExaminedTogether) examine(*open_);
  for (EvictionBuffer* tray : unsent_) examine(*tray);
  while (!unsent_.empty() && try_send(*unsent_.front(), now)) unsent_.erase(unsent_.begin());
}

bool Evictor::try_send(EvictionBuffer& tray, Instant now) {
  const std::size_t wanted = tray.owners.size() - std::ranges::count(tray.owners, kNoPage);
  std::array<Slot, kTrayPages> slots;
  const std::size_t granted = wanted > 0 ? state_.store.allocate(std::span{slots}.first(wanted)) : 0;
  if (granted < wanted && state_.store.room() == Room::kComing) {
    for (const Slot slot : std::span{slots}.first(granted)) state_.store.release(slot);
    return false;
  }
  if (granted < wanted) give_up_for_a_while(now);

  for (std::size_t position = 0; position < tray.owners.size(); ++position) {
    if (tray.owners[position] == kNoPage) continue;
    if (tray.ios.size() == granted) {
      put_back(tray, position);
      continue;
    }
    const Fingerprint fingerprint = state_.table.at(tray.owners[position]).fingerprint;
    tray.ios.push_back({tray.frame(position), slots[tray.ios.size()], fingerprint});
    tray.positions.push_back(position);
  }
  if (tray.ios.empty()) {
    recycle(tray);
  } else {
    tray.pages = tray.ios;
    tray.failed = false;
    state_.store.submit(tray);
  }
  return true;
}

void Evictor::flush(Instant now) {
  close_tray();
  send(now);
  for (EvictionBuffer* tray : unsent_) {
    for (std::size_t position = 0; position < tray->owners.size(); ++position) {
      if (tray->owners[position] != kNoPage) put_back(*tray, position);
    }
    recycle(*tray);
  }
  unsent_.clear();
}

void Evictor::on_written(Transfer& transfer, Instant now) {
  auto& tray = static_cast<EvictionBuffer&>(transfer);
  if (!tray.failed) state_.counters->pages_written.add(tray.ios.size());
  for (std::size_t i = 0; i < tray.ios.size(); ++i) {
    const Page page = tray.owners[tray.positions[i]];
    if (page == kNoPage || tray.failed) {
      state_.store.release(tray.ios[i].slot);
      if (page != kNoPage) put_back(tray, tray.positions[i]);
      continue;
    }
    PageEntry& entry = state_.table.at(page);
    entry.state = PageState::kFar;
    entry.slot = tray.ios[i].slot;
    entry.stamp = state_.replacement.stamp();
    ++state_.far_pages;
  }
  if (tray.failed && state_.store.room() == Room::kNone) give_up_for_a_while(now);
  recycle(tray);
}

void Evictor::rescue(Page page, PageEntry& entry) {
  state_.replacement.note_arrival(page, entry, Arrival::kDemand);
  put_back(trays_[entry.stamp / kTrayPages], entry.stamp % kTrayPages);
}

void Evictor::put_back(EvictionBuffer& tray, std::size_t position) {
  const Page page = std::exchange(tray.owners[position], kNoPage);
  state_.memory.install(PageRange::single(page), tray.frame(position));
  PageEntry& entry = state_.table.at(page);
  state_.keeps_copies |= entry.slot != Slot::kNone;
  state_.replacement.admit(page, entry);
}

void Evictor::recycle(EvictionBuffer& tray) {
  state_.memory.vacate({tray.frames, tray.owners.size() * kPageBytes});
  buffer_pages_ -= tray.owners.size();
  tray.examined = 0;
  tray.owners.clear();
  tray.ios.clear();
  tray.positions.clear();
  idle_.push_back(&tray);
}

}  // namespace farheap
