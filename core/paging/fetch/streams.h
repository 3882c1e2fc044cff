// Finds streams of faults with a steady stride, in either direction and interleaved in any way, and says
// what to read ahead of each. For the pager's thread.
//
// The pager cannot see a program use a page that is present, so one page of each window, its marker, is
// left absent. The fault on it shows that the program has got that far, and starts the next window while
// it works through this one. A stream whose marker is never reached simply stops.
//
// Any thread may go on with a stream that another began. But many threads would push each other's out, so
// each also keeps the last few of its own that were.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "core/paging/fetch/thread_census.h"
#include "core/paging/table/page_table.h"

namespace farheap {

// The pages `first`, `first + stride`, and so on.
struct Window {
  static constexpr std::uint64_t kNoMarker = UINT64_MAX;

  Page first = 0;
  std::int64_t stride = 1;
  std::uint64_t count = 0;
  // The first absent page from this position on is the marker.
  std::uint64_t marker_from = kNoMarker;

  Page at(std::uint64_t position) const { return first + position * static_cast<Page>(stride); }
  // The inverse, which is `count` for a page that is not in the window.
  std::uint64_t position_of(Page page) const {
    const auto distance = static_cast<std::int64_t>(page - first);
    if (static_cast<std::uint64_t>(stride > 0 ? distance : -distance) >= count * std::abs(stride))
      return count;
    return distance % stride == 0 ? distance / stride : count;
  }
};

class Streams {
 public:
  static constexpr std::uint64_t kMaxWindowPages = 1024;

  struct Verdict {
    bool in_stream = false;
    std::uint64_t pages_reached = 0;  // Read ahead earlier, and now shown to have been useful.
    std::optional<Window> window;
    std::uint64_t stream = 0;  // Tells it from the others.
  };

  struct Circumstances {
    bool sequential = false;  // The program has said that it is a stream.
    bool requested = false;   // The page is in a window that has yet to be read.
    std::uint32_t thread = 0;
  };

  explicit Streams(const PageTable& table) : table_(table) {}

  // `pages` is how much all streams together may have read ahead, and `in_flight` how many a round trip
  // takes.
  void set_allowance(std::uint64_t pages, std::uint64_t in_flight = 0) {
    allowance_ = pages;
    in_flight_ = in_flight;
  }
  std::uint64_t allowance() const { return allowance_; }

  // Those that have faulted lately.
  std::size_t threads() const { return census_.threads(); }

  // For a fault on a page that nothing is fetching.
  Verdict on_fault(Page page, Circumstances circumstances);

 private:
  struct Stream {
    std::uint64_t id = 0;
    Page reached = 0;  // The latest fault.
    Window window;     // The latest window; its count is zero in an unused stream.
    std::uint64_t unproven_pages = 0;
    std::uint64_t last_used = 0;
    std::uint32_t thread = 0;  // The latest to fault on it.
  };
  // A fault that no stream explained, and its distance from the nearest one before it.
  struct Stray {
    Page page = 0;
    std::int64_t step = 0;
    std::uint32_t thread = 0;
  };
  template <std::size_t size>
  struct Recent {
    // Each takes the place of the oldest, and returns that.
    Stream add(const Stream& stream) {
      return std::exchange(*std::ranges::min_element(streams, {}, &Stream::last_used), stream);
    }
    Stray add(const Stray& stray) { return std::exchange(strays[next_stray++ % size], stray); }

    std::array<Stream, size> streams{};
    std::array<Stray, size> strays{};
    std::size_t next_stray = 0;
  };
  using Own = Recent<4>;

  Own& own_of(std::uint32_t thread) { return own_[thread % ThreadCensus::kMaxThreads]; }
  // Those that the current fault is held against.
  std::array<std::span<Stream>, 2> streams() { return {shared_.streams, own_of(thread_).streams}; }
  std::array<std::span<Stray>, 2> strays() { return {shared_.strays, own_of(thread_).strays}; }

  std::optional<Verdict> follow(Stream& stream, Page page, bool requested);
  bool could_have_walked(Page from, Page to, std::int64_t stride, int trail_pages) const;
  std::int64_t detect_walk(Page page);
  std::int64_t detect_stride(Page page);
  Verdict start(Page page, std::int64_t stride, std::uint64_t count);
  std::uint64_t largest_window() const;
  void score(bool useful);

  const PageTable& table_;
  Recent<32> shared_;
  std::map<std::uint32_t, Own> own_;
  ThreadCensus census_;
  std::uint32_t thread_ = 0;  // Of the current fault.
  std::uint64_t faults_ = 0;
  std::uint64_t allowance_ = 4 * kMaxWindowPages;
  std::uint64_t in_flight_ = 0;
  int confidence_ = 0;  // Rises with each new stream that is followed, and falls with each that is not.
};

}  // namespace farheap
