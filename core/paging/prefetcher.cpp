#include "core/paging/prefetcher.h"

namespace farheap {
namespace {

// Bounds a step that finds the pages of a long window resident already.
constexpr std::uint64_t kMaxPagesExamined = 4096;
constexpr std::uint64_t kStreamMemoryPages = 4096;
constexpr std::size_t kMaxWindowsSearched = 64;

}  // namespace

// The pages of one batch, which are all in the same state.
class Prefetcher::Gathering {
 public:
  explicit Gathering(std::size_t capacity) : capacity_(capacity) {}

  bool may_examine() { return count_ < capacity_ && ++examined_ <= kMaxPagesExamined; }
  bool accepts(PageState state) const { return count_ == 0 || state == state_; }
  void add(Page page, PageState state) {
    pages_[count_++] = page;
    state_ = state;
  }
  // Windows may overlap.
  std::span<const Page> in_order() {
    const std::span<Page> pages{pages_.data(), count_};
    std::ranges::sort(pages);
    return pages.first(count_ - std::ranges::unique(pages).size());
  }

 private:
  std::array<Page, Fetcher::kBatchPages> pages_;
  std::size_t capacity_;
  std::size_t count_ = 0;
  std::uint64_t examined_ = 0;
  PageState state_ = PageState::kEmpty;
};

bool Prefetcher::on_fault(Page page, const Region& region) {
  const bool far = state_.table.state_of(page) == PageState::kFar;
  if (far && (region.traits & trait::kRandom) != 0) return false;
  const Streams::Verdict verdict = streams_.on_fault(page, (region.traits & trait::kSequential) != 0);
  credit_hits(verdict.pages_reached * stream_far_pages_ / std::max<std::uint64_t>(stream_pages_, 1));
  if (verdict.window) push({.window = *verdict.window, .of_stream = true});
  verdict.in_stream ? expedite(page) : consider_neighbours(page, region);
  return verdict.in_stream;
}

void Prefetcher::credit_hits(std::uint64_t pages) {
  PagingCounters& counters = *state_.counters;
  counters.prefetch_hits.add(std::min(pages, counters.pages_prefetched.get() - counters.prefetch_hits.get()));
}

void Prefetcher::note_stream_page(bool far) {
  stream_far_pages_ += far ? 1 : 0;
  if (++stream_pages_ < kStreamMemoryPages) return;
  stream_pages_ /= 2;
  stream_far_pages_ /= 2;
}

// The program has caught up with the window that holds this page, so that one goes first.
void Prefetcher::expedite(Page page) {
  const auto end =
      windows_.begin() + static_cast<std::ptrdiff_t>(std::min(windows_.size(), kMaxWindowsSearched));
  const auto found = std::find_if(windows_.begin(), end, [page](const Pending& pending) {
    const std::uint64_t position = pending.window.position_of(page);
    return position >= pending.position && position < pending.window.count;
  });
  if (found == end) return;
  found->position = found->window.position_of(page);
  if (found->position >= found->window.marker_from) found->window.marker_from = Window::kNoMarker;
  std::rotate(windows_.begin(), found, found + 1);
  awaited_ = true;
}

void Prefetcher::consider_neighbours(Page page, const Region& region) {
  const PageState state = state_.table.state_of(page);
  const bool far = state == PageState::kFar;
  const PageRange cluster = Neighbours::cluster_of(page).clipped_to(region.pages);
  std::uint64_t alike = 0;
  for (Page other = cluster.begin; other < cluster.end; ++other) {
    if (other != page && state_.table.state_of(other) == state) ++alike;
  }
  if (!(far ? far_neighbours_ : empty_neighbours_).on_fault(page, alike)) return;
  if (far) credit_hits(far_neighbours_.likely_wanted(alike));
  push(
      {.window = {.first = cluster.begin, .count = cluster.size()}, .fills_empty = !far, .fetches_far = far});
}

void Prefetcher::request(PageRange range) {
  state_.regions.for_each(range, [this](Region part) {
    push({.window = {.first = part.pages.begin, .count = part.pages.size()}, .fills_empty = false});
  });
}

void Prefetcher::push(const Pending& pending) {
  if (windows_.size() == kMaxWindows) windows_.pop_front();
  windows_.push_back(pending);
}

void Prefetcher::advance(bool thread_waiting) {
  Gathering batch{sizer_.size()};
  while (!windows_.empty() && gather(windows_.front(), batch)) windows_.pop_front();
  if (const std::span<const Page> pages = batch.in_order(); !pages.empty()) fetcher_.bring(pages);
  sizer_.adapt(has_work(), thread_waiting);
}

bool Prefetcher::gather(Pending& pending, Gathering& batch) {
  Window& window = pending.window;
  PageRange managed;
  for (; pending.position < window.count; ++pending.position) {
    if (!batch.may_examine()) return false;
    const Page page = window.at(pending.position);
    if (!managed.contains(page)) {
      const std::optional<Region> region = state_.regions.find(page);
      if (!region) return true;
      managed = region->pages;
    }
    const PageState state = state_.table.state_of(page);
    const bool wanted = (state == PageState::kFar && pending.fetches_far) ||
                        (state == PageState::kEmpty && pending.fills_empty);
    if (pending.of_stream) note_stream_page(state == PageState::kFar);
    if (!wanted) continue;
    if (pending.position >= window.marker_from) {
      window.marker_from = Window::kNoMarker;
      continue;
    }
    if (!batch.accepts(state)) return false;
    batch.add(page, state);
  }
  return true;
}

}  // namespace farheap
