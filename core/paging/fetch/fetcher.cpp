#include "core/paging/fetch/fetcher.h"

#include "core/base/log.h"

namespace farheap {

Fetcher::Fetcher(PagingState& state) : state_(state) {
  CHECK(state.fetch_frames.size() >= kFrameBytes);
  std::byte* frames = state.fetch_frames.data();
  installing_.reserve(batches_.size());
  for (std::uint32_t id = 0; id < batches_.size(); ++id) {
    Batch& batch = batches_[id];
    const bool bulk = id < kMaxBulkBatches;
    const std::size_t capacity = bulk ? kBatchPages : 1;
    batch.memory = &state.memory;
    batch.frames = frames;
    batch.id = id;
    batch.targets.reserve(capacity);
    batch.ios.reserve(capacity);
    batch.stamps.reserve(capacity);
    frames += capacity * kPageBytes;
    (bulk ? idle_bulk_ : idle_demand_).push_back(&batch);
  }
}

void Fetcher::demand(Page page, Arrival arrival) {
  if (state_.probes != nullptr) state_.probes->fetch(page);
  start(idle_demand_, {&page, 1}, Transfer::Kind::kDemand, arrival);
}

void Fetcher::bring(std::span<const Page> pages, Arrival arrival) {
  CHECK(pages.size() <= kBatchPages);
  if (state_.probes != nullptr && arrival != Arrival::kFresh)
    state_.probes->prefetch(pages.front(), pages.size());
  start(idle_bulk_, pages, Transfer::Kind::kPrefetch, arrival);
}

void Fetcher::start(std::vector<Batch*>& idle, std::span<const Page> pages, Transfer::Kind kind,
                    Arrival arrival) {
  Batch& batch = *idle.back();
  idle.pop_back();
  batch.zeros = arrival == Arrival::kFresh;
  batch.targets.assign(pages.begin(), pages.end());
  for (const Page page : pages) {
    PageEntry& entry = state_.table.at(page);
    CHECK(entry.state == (batch.zeros ? PageState::kEmpty : PageState::kFar));
    if (!batch.zeros) {
      batch.ios.push_back({batch.frames + batch.ios.size() * kPageBytes, entry.slot, entry.fingerprint});
      batch.stamps.push_back(entry.stamp);
      state_.counters->refault_distance_pages.record(state_.replacement.distance_of(entry));
    }
    state_.replacement.note_arrival(page, entry, arrival);
    entry.state = PageState::kArriving;
    entry.stamp = batch.id;
  }
  arriving_pages_ += pages.size();
  if (batch.zeros) return install(batch);

  buffer_pages_ += pages.size() - std::min(pages.size(), batch.frames_used);
  batch.frames_used = std::max(batch.frames_used, pages.size());
  batch.kind = kind;
  batch.pages = batch.ios;
  batch.failed = false;
  batch.reading = true;
  batch.hurried = kind == Transfer::Kind::kDemand;
  state_.store.submit(batch);
}

void Fetcher::hurry(const PageEntry& entry) {
  Batch& batch = batches_[entry.stamp];
  if (!batch.reading || batch.hurried) return;
  batch.hurried = true;
  state_.store.promote(batch);
}

void Fetcher::on_read(Transfer& transfer) {
  auto& batch = static_cast<Batch&>(transfer);
  batch.reading = false;
  if (batch.failed) {
    for (std::size_t i = 0; i < batch.targets.size(); ++i) {
      PageEntry& entry = state_.table.at(batch.targets[i]);
      entry.state = PageState::kFar;
      entry.stamp = batch.stamps[i];
    }
    return retire(batch);
  }
  state_.far_pages -= batch.targets.size();
  state_.counters->pages_fetched.add(batch.targets.size());
  if (batch.kind == Transfer::Kind::kPrefetch) state_.counters->pages_prefetched.add(batch.targets.size());
  install(batch);
}

void Fetcher::install(Batch& batch) {
  installing_.push_back(&batch);
  batch.begin();
  state_.pauses.on_arrivals(batch.targets.size());
  // A worker would keep a core in the program, and so spoil the pauses.
  state_.pauses.waits_for_pause() ? batch.run() : state_.crew.start(batch, batch.targets.size());
}

void Fetcher::Batch::work() {
  for_each_run(targets, [this](PageRange run, std::size_t position) {
    memory->install(run, zeros ? nullptr : frames + position * kPageBytes);
  });
}

bool Fetcher::reap() {
  if (installing_.empty()) return false;
  const bool short_of_slots = state_.out_of_slots || state_.store.is_scarce();
  return 0 < std::erase_if(installing_, [&](Batch* batch) {
           if (!batch->done()) return false;
           for (const Page page : batch->targets) {
             PageEntry& entry = state_.table.at(page);
             if (short_of_slots) state_.release_slot(entry);
             state_.keeps_copies |= entry.slot != Slot::kNone;
             state_.replacement.admit(page, entry);
           }
           retire(*batch);
           return true;
         });
}

void Fetcher::retire(Batch& batch) {
  arriving_pages_ -= batch.targets.size();
  batch.targets.clear();
  batch.ios.clear();
  batch.stamps.clear();
  (batch.id < kMaxBulkBatches ? idle_bulk_ : idle_demand_).push_back(&batch);
}

bool Fetcher::touches(PageRange range) const {
  if (arriving_pages_ == 0) return false;
  return std::ranges::any_of(batches_, [range](const Batch& batch) {
    const auto first = std::ranges::lower_bound(batch.targets, range.begin);
    return first != batch.targets.end() && *first < range.end;
  });
}

}  // namespace farheap
