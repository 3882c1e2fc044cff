#include "core/paging/fetch/prefetcher.h"

#include "core/paging/policy/path_policy.h"

namespace farheap {
namespace {

// Bounds a step that finds the pages of a long window resident already.
constexpr std::uint64_t kMaxPagesExamined = 4096;
constexpr std::uint64_t kStreamMemoryPages = 4096;

}  // namespace

// The pages of one batch, which all come for the same reason.
class Prefetcher::Gathering {
 public:
  explicit Gathering(std::size_t capacity) : capacity_(capacity) {}

  bool may_examine() { return count_ < capacity_ && ++examined_ <= kMaxPagesExamined; }
  bool accepts(Arrival arrival) const { return count_ == 0 || arrival == arrival_; }
  void add(Page page, Arrival arrival) {
    pages_[count_++] = page;
    arrival_ = arrival;
  }
  Arrival arrival() const { return arrival_; }
  // Windows may overlap.
  std::span<const Page> in_order() {
    const std::span<Page> pages{pages_.data(), count_};
    std::ranges::sort(pages);
    return pages.first(count_ - std::ranges::unique(pages).size());
  }

 private:
  std::array<Page, FetchBatch::kMaxPages> pages_;
  std::size_t capacity_;
  std::size_t count_ = 0;
  std::uint64_t examined_ = 0;
  Arrival arrival_ = Arrival::kFresh;
};

void Prefetcher::set_allowance(std::uint64_t pages, const Path& path) {
  streams_.set_allowance(pages, pages_in_flight(path));
  neighbours_.set_page_cost(relative_page_cost(path));
}

Prefetcher::Verdict Prefetcher::on_fault(Page page, const ManagedRange& managed, std::uint32_t thread) {
  const bool far = state_.table.state_of(page) == PageState::kFar;
  if (far && (managed.traits & trait::kRandom) != 0) return {};
  const Streams::Verdict verdict =
      streams_.on_fault(page, {.sequential = (managed.traits & trait::kSequential) != 0,
                               .requested = find_pending(page) != nullptr,
                               .thread = thread});
  const auto neighbour_hits = static_cast<std::uint64_t>(likely_hits_);
  likely_hits_ -= static_cast<float>(neighbour_hits);
  credit_hits(neighbour_hits +
              verdict.pages_reached * stream_far_pages_ / std::max<std::uint64_t>(stream_pages_, 1));
  if (verdict.in_stream) forget_outdated(verdict.stream, page);
  if (verdict.window) push({.window = *verdict.window, .stream = verdict.stream});
  const bool in_next_batch = verdict.in_stream && promote(page);
  if (far && !verdict.in_stream && follow_history(page)) return {.in_stream = true};
  consider_neighbours(page, verdict.in_stream);
  return {verdict.in_stream, in_next_batch};
}

bool Prefetcher::follow_history(Page page) {
  const Streams::Verdict verdict = history_.on_fault(page, state_.replacement.capacity());
  credit_hits(verdict.pages_reached);
  if (verdict.window) push({.window = *verdict.window, .in_history = true});
  return verdict.in_stream;
}

void Prefetcher::credit_hits(std::uint64_t pages) {
  PagingCounters& counters = state_.counters;
  counters.prefetch_hits.add(std::min(pages, counters.pages_prefetched.get() - counters.prefetch_hits.get()));
}

void Prefetcher::note_stream_page(bool far) {
  stream_far_pages_ += far ? 1 : 0;
  if (++stream_pages_ < kStreamMemoryPages) return;
  stream_pages_ /= 2;
  stream_far_pages_ /= 2;
}

Prefetcher::Pending* Prefetcher::find_pending(Page page) {
  const std::span<Pending> all = windows();
  const auto found = std::ranges::find_if(all, [page](const Pending& pending) {
    if (!pending.is_stream()) return false;
    const std::uint64_t position = pending.window.position_of(page);
    return position >= pending.position && position < pending.window.count;
  });
  return found != all.end() ? &*found : nullptr;
}

bool Prefetcher::promote(Page page) {
  Pending* const found = find_pending(page);
  if (found == nullptr) return false;
  found->position = found->window.position_of(page);
  if (found->position >= found->window.marker_from) found->window.marker_from = Window::kNoMarker;
  std::rotate(windows().data(), found, found + 1);
  return true;
}

void Prefetcher::consider_neighbours(Page page, bool in_stream) {
  const Arrival arrival =
      state_.table.state_of(page) == PageState::kFar ? Arrival::kNeighbour : Arrival::kFresh;
  const auto bring = [&](Neighbours::Reach reach, std::int64_t direction) {
    if (reach.pages == 0) return;
    const Window window{
        .first = page + static_cast<Page>(direction), .stride = direction, .count = reach.pages};
    push({.window = window,
          .arrival = arrival,
          .likelihood = reach.likelihood,
          .good_until = state_.replacement.arrivals() + streams_.allowance()});
  };
  const Neighbours::Verdict verdict = neighbours_.on_fault(page, in_stream);
  bring(verdict.above, 1);
  bring(verdict.below, -1);
}

void Prefetcher::request(PageRange range) {
  state_.ranges.for_each(range, [this](ManagedRange part) {
    push({.window = {.first = part.pages.begin, .count = part.pages.size()}, .arrival = Arrival::kHinted});
  });
}

// Windows that threads wait for go first, so others may be left until their pages have been used and evicted.
void Prefetcher::forget_outdated(std::uint64_t stream, Page reached) {
  const auto outdated = std::ranges::remove_if(windows(), [&](const Pending& pending) {
    const Window& window = pending.window;
    if (pending.stream != stream) return pending.good_until < state_.replacement.arrivals();
    return static_cast<std::int64_t>(reached - window.at(window.count)) / window.stride >= 0;
  });
  queue_.resize(queue_.size() - outdated.size());
}

void Prefetcher::push(const Pending& pending) {
  if (windows().size() == kMaxWindows) pop();
  queue_.push_back(pending);
}

void Prefetcher::pop() {
  if (2 * ++first_ < queue_.size()) return;
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
}

void Prefetcher::advance(std::uint64_t max_pages, bool thread_waiting) {
  Gathering batch{max_pages};
  while (has_work() && gather(windows().front(), batch)) pop();
  if (const std::span<const Page> pages = batch.in_order(); !pages.empty())
    fetcher_.bring(pages, batch.arrival());
  sizer_.adapt(has_work(), thread_waiting);
}

std::optional<Arrival> Prefetcher::arrival_for(const Pending& pending, Page page) const {
  const PageState state = state_.table.state_of(page);
  if (state != PageState::kFar && state != PageState::kEmpty) return std::nullopt;
  const Arrival arrival = state == PageState::kEmpty ? Arrival::kFresh : pending.arrival;
  if (pending.is_stream()) return arrival;
  if ((state == PageState::kEmpty) != (pending.arrival == Arrival::kFresh)) return std::nullopt;
  if (pending.arrival != Arrival::kHinted && !pending.in_history && neighbours_.is_witness(page))
    return std::nullopt;
  return arrival;
}

bool Prefetcher::gather(Pending& pending, Gathering& batch) {
  Window& window = pending.window;
  PageRange known;
  for (; pending.position < window.count; ++pending.position) {
    if (!batch.may_examine()) return false;
    const Page page =
        pending.in_history ? history_.page_at(window.at(pending.position)) : window.at(pending.position);
    // Only a far page comes from the history, and that is managed.
    if (!pending.in_history && !known.contains(page)) {
      const std::optional<ManagedRange> managed = state_.ranges.find(page);
      if (!managed) return true;
      known = managed->pages;
    }
    const std::optional<Arrival> arrival = arrival_for(pending, page);
    if (pending.is_stream()) note_stream_page(arrival == Arrival::kStream);
    if (!arrival) continue;
    if (pending.position >= window.marker_from) {
      window.marker_from = Window::kNoMarker;
      continue;
    }
    if (!batch.accepts(*arrival)) return false;
    batch.add(page, *arrival);
    if (arrival == Arrival::kNeighbour) likely_hits_ += pending.likelihood;
  }
  return true;
}

}  // namespace farheap
