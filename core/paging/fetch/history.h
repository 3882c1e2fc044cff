// Remembers the order in which pages were missed, and reads ahead along it when the program misses them in
// that order again, as collectors and loops over linked data do. For the pager's thread.
//
// Misses go to a ring. A fault on a page that is in it begins a trail, and faults on the pages that came next
// prove the trail. It is then read ahead as a stream is, with a marker in each window, so it stops as soon as
// the program leaves it. What a trail has passed is written to the ring again, so that the order is still
// known when nothing faults on those pages any more.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/paging/fetch/streams.h"

namespace farheap {

class History {
 public:
  // The ring holds at most so many misses for each page that may be resident, and in all. Each costs 5 bytes.
  static constexpr std::uint64_t kMissesPerPage = 6;
  static constexpr std::uint64_t kMaxMisses = std::uint64_t{1} << 26;

  // For a fault on a far page that no stream explains. `capacity` is the pages that may be resident. A window
  // is of positions in the ring.
  Streams::Verdict on_fault(Page page, std::uint64_t capacity);
  // Page zero, which is never far, once the ring has gone round.
  Page page_at(std::uint64_t position) const;

  std::uint64_t bytes() const { return (ring_.size() + anchors_.size()) * sizeof(Code); }

 private:
  // A page's low bits, and which of the first sixteen regions that were seen has the others.
  using Code = std::uint32_t;
  static constexpr unsigned kLowBits = 28;
  static constexpr Page kLowMask = (Page{1} << kLowBits) - 1;
  static constexpr std::size_t kTrails = 8;

  struct Trail {
    std::uint64_t reached = 0;  // The position after the latest fault on it. Zero in an unused trail.
    Window window{};
    unsigned proofs = 0;
    std::uint64_t last_used = 0;
  };

  std::optional<Code> code_of(Page page);
  Code code_at(std::uint64_t position) const { return ring_[position & (ring_.size() - 1)]; }
  bool holds(std::uint64_t position) const { return position < end_ && end_ - position <= ring_.size(); }
  std::uint32_t* anchor_of(Code code);
  void append(Code code);
  void grow();
  std::optional<std::uint64_t> find_on(const Trail& trail, Code code) const;
  void begin_trail_at(Code code);
  Streams::Verdict advance(Trail& trail, std::uint64_t position, std::uint64_t largest_window);

  std::vector<Code> ring_;              // A power of two. It grows as it fills.
  std::vector<std::uint32_t> anchors_;  // By a hash: the low bits of where some of the pages last were.
  std::uint64_t end_ = 0;
  std::array<Page, 1U << (32 - kLowBits)> regions_{};
  std::size_t region_count_ = 0;
  std::array<Trail, kTrails> trails_{};
  std::uint64_t faults_ = 0;
};

}  // namespace farheap
