// Turns faults and hints into windows of pages to bring in ahead of need, and works through them a batch
// at a time. For the pager's thread.
#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "core/paging/batch_sizer.h"
#include "core/paging/fetcher.h"
#include "core/paging/neighbours.h"
#include "core/paging/paging_state.h"
#include "core/paging/streams.h"

namespace farheap {

class Prefetcher {
 public:
  // Past this many, the oldest is forgotten.
  static constexpr std::size_t kMaxWindows = 4096;

  Prefetcher(PagingState& state, Fetcher& fetcher) : state_(state), fetcher_(fetcher) {}

  void set_allowance(std::uint64_t pages) { streams_.set_allowance(pages); }

  // For a fault on an empty or far page of `region`. True if it is part of a stream.
  bool on_fault(Page page, const Region& region);
  void request(PageRange range);

  bool has_work() const { return !windows_.empty(); }
  // Whether the next batch holds a page that a thread has just faulted on.
  bool take_awaited() { return std::exchange(awaited_, false); }
  // The room that the next batch would like.
  std::uint64_t batch_pages() const { return sizer_.size(); }
  // Starts one batch. The fetcher must be able to take it.
  void advance(bool thread_waiting);

  void cancel_all() { windows_.clear(); }

 private:
  struct Pending {
    Window window;
    bool of_stream = false;
    bool fills_empty = true;
    bool fetches_far = true;
    std::uint64_t position = 0;
  };
  class Gathering;

  void consider_neighbours(Page page, const Region& region);
  void credit_hits(std::uint64_t pages);
  void note_stream_page(bool far);
  void expedite(Page page);
  void push(const Pending& pending);
  // Moves through the window until it ends, which is true, or the batch can take no more.
  bool gather(Pending& pending, Gathering& batch);

  PagingState& state_;
  Fetcher& fetcher_;
  Streams streams_{state_.table};
  Neighbours far_neighbours_;
  Neighbours empty_neighbours_;
  BatchSizer sizer_{16, Fetcher::kBatchPages};
  std::deque<Pending> windows_;
  bool awaited_ = false;
  // Of the pages that streams have lately covered, those that had to be read. Both fade together.
  std::uint64_t stream_pages_ = 0;
  std::uint64_t stream_far_pages_ = 0;
};

}  // namespace farheap
