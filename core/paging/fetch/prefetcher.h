// Turns faults and hints into windows of pages to bring in ahead of need, and works through them a batch
// at a time. For the pager's thread.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/paging/fetch/fetcher.h"
#include "core/paging/fetch/history.h"
#include "core/paging/fetch/neighbours.h"
#include "core/paging/fetch/streams.h"
#include "core/paging/paging_state.h"
#include "core/paging/policy/batch_sizer.h"

namespace farheap {

class Prefetcher {
 public:
  // Past this many, the oldest is forgotten.
  static constexpr std::size_t kMaxWindows = 4096;

  struct Verdict {
    bool in_stream = false;
    bool in_next_batch = false;
  };

  Prefetcher(PagingState& state, Fetcher& fetcher) : state_(state), fetcher_(fetcher) {
    queue_.reserve(kUsualWindows);
  }

  // `pages` is how much all streams together may have read ahead.
  void set_allowance(std::uint64_t pages, const Path& path);
  // Those that have faulted lately.
  std::size_t threads() const { return streams_.threads(); }
  std::uint64_t bytes() const { return history_.bytes(); }

  // For a fault on an empty or far page of `managed`.
  Verdict on_fault(Page page, const ManagedRange& managed, std::uint32_t thread);
  void request(PageRange range);
  // Whether a stream's window has yet to bring the page. If so, the next batch begins with it.
  bool promote(Page page);

  bool has_work() const { return first_ < queue_.size(); }
  // The room that the next batch would like.
  std::uint64_t batch_pages() const { return sizer_.size(); }
  // Starts a batch of at most `max_pages`. The fetcher must be able to take it.
  void advance(std::uint64_t max_pages, bool thread_waiting);

 private:
  static constexpr std::size_t kUsualWindows = 64;

  struct Pending {
    bool is_stream() const { return arrival == Arrival::kStream && !in_history; }

    Window window;
    // Why its far pages come. With kFresh only empty ones do, and in a stream both.
    Arrival arrival = Arrival::kStream;
    float likelihood = 0;     // That a neighbour is wanted.
    bool in_history = false;  // The window is of positions there, and not of pages.
    std::uint64_t position = 0;
    std::uint64_t stream = 0;
    std::uint64_t good_until = UINT64_MAX;  // In arrivals.
  };
  class Gathering;

  bool follow_history(Page page);
  void consider_neighbours(Page page, bool in_stream);
  void credit_hits(std::uint64_t pages);
  void note_stream_page(bool far);
  std::span<Pending> windows() { return std::span{queue_}.subspan(first_); }
  Pending* find_pending(Page page);
  // Why the window would bring this page, if it would.
  std::optional<Arrival> arrival_for(const Pending& pending, Page page) const;
  void forget_outdated(std::uint64_t stream, Page reached);
  void push(const Pending& pending);
  void pop();
  // Moves through the window until it ends, which is true, or the batch can take no more.
  bool gather(Pending& pending, Gathering& batch);

  PagingState& state_;
  Fetcher& fetcher_;
  Streams streams_{state_.table};
  Neighbours neighbours_{state_.table, state_.replacement};
  History history_;
  BatchSizer sizer_{16, FetchBatch::kMaxPages};
  std::vector<Pending> queue_;  // From `first_` on. It grows only to a new high-water mark.
  std::size_t first_ = 0;
  float likely_hits_ = 0;  // Among neighbours, and not yet counted.
  // Of the pages that streams have lately covered, those that had to be read. Both fade together.
  std::uint64_t stream_pages_ = 0;
  std::uint64_t stream_far_pages_ = 0;
};

}  // namespace farheap
