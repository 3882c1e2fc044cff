// Finds streams of faults with a steady stride, in either direction and interleaved in any way, and says
// what to read ahead of each. For the pager's thread.
//
// The pager cannot see a program use a page that is present, so one page of each window, its marker, is
// left absent. The fault on it shows that the program has got that far, and starts the next window while
// it works through this one. A stream whose marker is never reached simply stops.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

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
  };

  explicit Streams(const PageTable& table) : table_(table) { set_threads(1); }

  // `pages` is how much all streams together may have read ahead, and `in_flight` how many a round trip
  // takes.
  void set_allowance(std::uint64_t pages, std::uint64_t in_flight = 0) {
    allowance_ = pages;
    in_flight_ = in_flight;
  }

  // The faults of so many threads are interleaved, and more must be remembered for each.
  void set_threads(std::size_t threads);

  // For a fault on a page that nothing is fetching.
  Verdict on_fault(Page page, Circumstances circumstances);

 private:
  struct Stream {
    std::uint64_t id = 0;
    Page reached = 0;  // The latest fault.
    Window window;     // The latest window; its count is zero in an unused stream.
    std::uint64_t unproven_pages = 0;
    std::uint64_t last_used = 0;
  };
  // A fault that no stream explained, and its distance from the nearest one before it.
  struct Stray {
    Page page = 0;
    std::int64_t step = 0;
  };

  std::optional<Verdict> follow(Stream& stream, Page page, bool requested);
  bool could_have_walked(Page from, Page to, std::int64_t stride, int trail_pages) const;
  std::int64_t detect_walk(Page page);
  std::int64_t detect_stride(Page page);
  Verdict start(Page page, std::int64_t stride, std::uint64_t count);
  std::uint64_t largest_window() const;
  void score(bool useful);

  const PageTable& table_;
  std::vector<Stream> streams_;
  std::vector<Stray> strays_;
  std::size_t next_stray_ = 0;
  std::uint64_t faults_ = 0;
  std::uint64_t allowance_ = 4 * kMaxWindowPages;
  std::uint64_t in_flight_ = 0;
  int confidence_ = 0;  // Rises with each new stream that is followed, and falls with each that is not.
};

}  // namespace farheap
