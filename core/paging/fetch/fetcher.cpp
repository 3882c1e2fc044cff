#include "core/paging/fetch/fetcher.h"

#include <algorithm>
#include <utility>

#include "core/base/workers.h"

namespace farheap {
namespace {

constexpr Duration kWorkForRun = std::chrono::microseconds{2};
constexpr Duration kWorkForPage = std::chrono::microseconds{1};
// So that a single batch is work for several threads.
constexpr std::size_t kLongestSharedRun = 16;

}  // namespace

Fetcher::Fetcher(PagingState& state) : state_(state) {
  batches_.reserve(kMaxBulkBatches + TransferPool::kDemandBatches);
}

void Fetcher::demand(Page page, Arrival arrival) {
  if (state_.probes != nullptr) state_.probes->fetch(page);
  start({&page, 1}, Transfer::Kind::kDemand, arrival);
}

void Fetcher::bring(std::span<const Page> pages, Arrival arrival) {
  CHECK(pages.size() <= FetchBatch::kMaxPages);
  if (state_.probes != nullptr && arrival != Arrival::kFresh)
    state_.probes->prefetch(pages.front(), pages.size());
  ++bulk_count_;
  start(pages, Transfer::Kind::kPrefetch, arrival);
}

void Fetcher::start(std::span<const Page> pages, Transfer::Kind kind, Arrival arrival) {
  FetchBatch& batch = state_.transfers.take_batch(kind);
  // What a thread waits for is installed first.
  batches_.insert(kind == Transfer::Kind::kDemand ? batches_.begin() : batches_.end(), &batch);
  batch.zeros = arrival == Arrival::kFresh;
  batch.size = pages.size();
  batch.cancelled.reset();
  for (std::size_t index = 0; index < pages.size(); ++index) {
    PageEntry& entry = state_.table.at(pages[index]);
    CHECK(entry.is(batch.zeros ? PageState::kEmpty : PageState::kFar));
    batch.awaited[index] = true;
    batch.targets[index] = {pages[index], entry.departed_at()};
    batch.ios[index] = {batch.frames + index * kPageBytes, entry.slot(), entry.fingerprint()};
    if (!batch.zeros) note_return(state_.replacement.distance_of(entry));
    state_.replacement.note_arrival(pages[index], entry, arrival);
    state_.table.begin_arrival(entry, batch.id);
  }
  batch.reading = !batch.zeros;
  if (batch.zeros) return;
  batch.pages = batch.ios.first(batch.size);
  batch.key = &state_.key;
  batch.owner = this;
  batch.promoted = kind == Transfer::Kind::kDemand;
  state_.transfers.submit(batch);
}

void Fetcher::note_return(std::uint64_t distance_pages) {
  state_.counters.refault_distance_pages.record(distance_pages);
  if (state_.offered_bytes == 0) return;
  TierAccount& tier = state_.tier;
  tier.distances.on_returned(TierAccount::part_of(distance_pages, tier.offered_bytes, state_.offered_bytes));
}

void Fetcher::promote(const PageEntry& entry) {
  FetchBatch& batch = state_.transfers[entry.batch()];
  if (batch.reading && !std::exchange(batch.promoted, true)) state_.store.promote(batch);
}

void Fetcher::cancel(PageRange range) {
  for (FetchBatch* batch : batches_) {
    for (std::size_t index = 0; index < batch->size; ++index) {
      if (!batch->awaited[index] || !range.contains(batch->targets[index].page)) continue;
      batch->awaited[index] = false;
      batch->cancelled[index] = true;
      if (!batch->zeros) state_.retain(batch->ios[index].slot);
      turn_back(batch->targets[index]);
    }
  }
}

void Fetcher::turn_back(const FetchBatch::Target& target) {
  PageEntry& entry = state_.table.at(target.page);
  if (entry.has_slot()) return state_.table.mark_far(entry, target.departed_at);
  state_.release(state_.table.mark_empty(entry, target.departed_at));
}

void Fetcher::on_finished(Transfer& transfer) {
  auto& batch = static_cast<FetchBatch&>(transfer);
  batch.reading = false;
  if (!batch.failed) {
    state_.counters.pages_fetched.add(batch.size);
    state_.counters.tier_hits.add(batch.tier_hits);
    if (batch.kind == Transfer::Kind::kPrefetch) state_.counters.pages_prefetched.add(batch.size);
    return;
  }
  const bool is_lost = batch.kind == Transfer::Kind::kDemand && batch.cancelled.none();
  for (std::size_t index = 0; index < batch.size; ++index) {
    if (batch.awaited[index]) turn_back(batch.targets[index]);
  }
  batch.awaited.reset();
  if (is_lost) state_.memory.lose(batch.loss);
}

bool Fetcher::install() {
  runs_.clear();
  const std::size_t longest = parallel_width() > 1 ? kLongestSharedRun : FetchBatch::kMaxPages;
  for (FetchBatch* batch : batches_) {
    if (!batch->reading) add_runs_of(*batch, longest);
  }
  Duration work{};
  for (const Run& run : runs_) work += kWorkForRun + run.size * kWorkForPage;
  parallel_for(runs_.size(), work, [this](std::size_t index) {
    Run& run = runs_[index];
    run.installed = state_.memory.try_install(run.pages(), run.frames());
  });
  for (const Run& run : runs_) finish(run);
  return 0 < std::erase_if(batches_, [this](FetchBatch* batch) {
           if (batch->reading || batch->awaited.any()) return false;
           retire(*batch);
           return true;
         });
}

void Fetcher::add_runs_of(FetchBatch& batch, std::size_t longest) {
  for (Run run{.batch = &batch}; run.first < batch.size; run.first += std::max<std::size_t>(run.size, 1)) {
    const auto goes_on_with = [&](std::size_t index) {
      return index < batch.size && batch.awaited[index] && batch.targets[index].page == run.pages().end;
    };
    for (run.size = 0; run.size < longest && goes_on_with(run.first + run.size);) ++run.size;
    if (run.size > 0 && !state_.is_in_gap(run.pages())) runs_.push_back(run);
  }
}

// Admits what `try_install` did, and installs the rest as far as the mappings allow.
void Fetcher::finish(Run run) {
  FetchBatch& batch = *run.batch;
  const auto take_first = [&]() -> const FetchBatch::Target& {
    --run.size;
    batch.awaited[run.first] = false;
    return batch.targets[run.first++];
  };
  for (Installed done{run.installed};; done = state_.memory.install(run.pages(), run.frames())) {
    for (; done.pages > 0; --done.pages) admit(take_first().page);
    // An empty page that is present has been discarded, and the kernel has yet to drop it. Saving it would
    // bring it back.
    if (done.stop == Installed::Stop::kOccupied)
      batch.zeros ? turn_back(take_first()) : admit(take_first().page);
    if (run.size == 0 || done.stop == Installed::Stop::kChanging) return;
  }
}

void Fetcher::admit(Page page) {
  PageEntry& entry = state_.table.at(page);
  state_.replacement.admit(page, entry);
  state_.keeps_copies |= entry.has_slot();
  // A recall has room for the pages, and none for their compressed copies.
  const bool is_in_the_way = state_.is_recalling && is_compressed(entry.slot());
  if (entry.has_slot() && (is_in_the_way || state_.out_of_slots || state_.store.is_scarce()))
    state_.release(PageTable::drop_copy(entry));
}

void Fetcher::retire(FetchBatch& batch) {
  for (std::size_t index = 0; batch.cancelled.any() && index < batch.size; ++index) {
    if (batch.cancelled[index]) state_.release(batch.ios[index].slot);
  }
  if (batch.kind == Transfer::Kind::kPrefetch) --bulk_count_;
  state_.transfers.give_back(batch);
}

}  // namespace farheap
