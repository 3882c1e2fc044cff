// Consecutive pages of an order to take, on which one thread at a time works.
//
// A page goes out by UFFDIO_MOVE, which is atomic and refuses pinned pages. Where the agent does not trust
// that, or the page is not plainly read-write, it is copied. The agent waits for each order, so it must not
// be made to wait for a page.
#pragma once

#include "preload/helper/copier.h"
#include "preload/helper/state.h"

namespace farheap::helper {

class Part {
 public:
  // It is one of `count` equal ones.
  Part(State& state, std::size_t index, std::size_t count);

  // Takes its pages out, and reports on each. With no copier it stops at the first that must be copied, and
  // has to be called again.
  void take(Copier* copier);
  bool needs_copier() const { return needs_copier_; }
  std::size_t changed_pages() const { return changed_; }
  // Puts the changed pages in consecutive frames, from so far into those of the order, and frees the rest. A
  // page that was copied lies in the frame of its own position until then.
  void hand_over(std::size_t first_frame);

 private:
  enum class Place : std::uint8_t { kUntried, kStays, kNowhere, kStaging, kFrame };

  std::byte* staged(std::size_t position) const;
  std::byte* frame(std::size_t position) const;
  const std::byte* contents(std::size_t position) const;
  std::size_t note(std::size_t pages, Place place);
  // These three deal with the first few pages, and say how many: none if taking must stop here.
  std::size_t take_some(Copier* copier);
  std::size_t copy_some(Span span, Copier* copier);
  std::size_t move_some(PageRange whole, Copier* copier);
  void unshare(PageRange pages);
  void report();
  void put_in_frame(std::size_t position, std::size_t index) const;

  State& state_;
  SharedBlock& block_ = state_.block();
  const TakeOrder& order_ = block_.order.take;
  int faults_;
  bool moves_ = block_.order.moves;
  PageRange staging_;
  // Positions count through all the pages of the order.
  std::size_t begin_;
  std::size_t end_;
  std::size_t next_ = begin_;
  std::size_t doubtful_until_ = 0;
  std::size_t run_ = 0;  // The one that holds `next_`, and the position at which it begins.
  std::size_t run_begin_ = 0;
  std::array<Place, TakeOrder::kMaxPages> places_{};
  PageRange unshared_;
  std::size_t changed_ = 0;
  bool needs_copier_ = false;
};

}  // namespace farheap::helper
