// What the helper does for the agent: takes pages out, and marks mappings.
//
// A page goes out by UFFDIO_MOVE, which is atomic and refuses pinned pages. Where the agent does not trust
// that, or the page is not plainly read-write, it is copied. The agent waits for each order, so it must not
// be made to wait for a page.
#include <sys/mman.h>

#include <algorithm>

#include "preload/helper/copier.h"
#include "preload/helper/gates.h"
#include "preload/helper/state.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {
namespace {

constexpr int kMaxAttempts = 4;

class Taker {
 public:
  explicit Taker(State& state) : state_(state), faults_(state[Offered::kFaults]) {}

  void take() {
    if (moves_) uffd::watch(faults_, staging(), UFFDIO_REGISTER_MODE_MISSING);
    std::size_t passed = 0;  // Pages of this run and later ones that have been dealt with.
    for (std::size_t index = 0, position = 0; index < order_.take.run_count;) {
      const PageRange run = order_.take.runs[index];
      if (passed >= run.size()) {
        passed -= run.size();
        ++index;
        continue;
      }
      const PageRange rest{run.begin + passed, run.end};
      const std::size_t done =
          moves_ ? move_some(rest, position) : copy_some(span_from(rest, index), position);
      if (done == 0) break;
      passed += done;
      position += done;
    }
    // While it is watched, dropping it would be an event that the agent had to read.
    if (moves_) uffd::unwatch(faults_, staging());
    report();
    if (!moves_ || raw::advise(staging(), MADV_DONTNEED) == 0) return;
    raw::call(SYS_munlock, staging().address(), staging().bytes());  // The program has called mlockall.
    raw::advise(staging(), MADV_DONTNEED);
  }

 private:
  enum class Place : std::uint8_t { kUntried, kStays, kNowhere, kStaging, kFrame };

  PageRange staging() const { return {state_.area + area::kStaging, state_.area + area::kStatistics}; }
  std::byte* staged(std::size_t position) const { return state_.address_of(area::kStaging + position); }
  std::byte* frame(std::size_t position) const {
    return state_.address_of(area::kFrames + order_.take.first_frame + position);
  }

  std::size_t note(std::size_t position, std::size_t pages, Place place) {
    for (std::size_t index = 0; index < pages; ++index) places_[position + index] = place;
    return pages;
  }

  Span span_from(PageRange first, std::size_t index) const {
    Span span = Span::of(first);
    for (++index; index < order_.take.run_count && order_.take.joins[index]; ++index)
      span.add(order_.take.runs[index]);
    return span;
  }

  // Both deal with the first few pages, and say how many: none if the order must end here.
  std::size_t copy_some(Span span, std::size_t position) {
    const Copier::Result result = copier_.take(span, frame(position));
    for (std::size_t index = 0; index < result.pages; ++index)
      places_[position + index] = (result.out >> index & 1) != 0 ? Place::kFrame : Place::kStays;
    return result.pages;
  }

  std::size_t move_some(const PageRange whole, std::size_t position) {
    PageRange pages = whole;
    for (int attempt = 0; attempt < kMaxAttempts;) {
      uffd::Move request{.to = reinterpret_cast<std::uintptr_t>(staged(position)),
                         .from = pages.address(),
                         .bytes = pages.bytes()};
      long result = 0;
      bool is_hole = false;
      {
        const TakingGate gate{block_};
        if (!gate.is_open()) return 0;
        result = raw::call(SYS_ioctl, faults_, uffd::kMove, &request);
        is_hole = result == -ENOENT && is_up_to_date(state_);
        if (result == -EBUSY && !unshared_.contains(pages.begin)) {
          unshare(pages);
          continue;
        }
      }
      if (result != 0) doubtful_until_ = std::max(doubtful_until_, position + pages.size());
      if (request.moved > 0) return note(position, request.moved / kPageBytes, Place::kStaging);
      // A mapping that has just been moved away gives the same error as a hole.
      if (result == -ENOENT) return is_hole ? note(position, 1, Place::kNowhere) : 0;
      if (result == -EINVAL && pages.size() > 1) {
        pages.end = pages.begin + pages.size() / 2;  // It may span two mappings.
      } else if (result == -EINVAL) {
        return copy_some(Span::of(whole), position);
      } else if (result != -EAGAIN) {
        return note(position, 1, Place::kStays);
      } else {
        ++attempt;
      }
    }
    return 0;
  }

  // A page that fork has shared cannot move until it is written to.
  void unshare(PageRange pages) {
    unshared_ = pages;
    uffd::write_protect(faults_, pages, false);
    for (Page page = pages.begin; page < pages.end; ++page) write_to(page);
  }

  void report() {
    std::size_t changed = 0;
    for (std::size_t position = 0; position < order_.take.page_count; ++position) {
      Place place = places_[position];
      // A move that fails may have done more than it says. A page of zeros that went unseen is no loss.
      if (place < Place::kStaging && position < doubtful_until_ && !is_zero_page(staged(position)))
        place = Place::kStaging;
      if (position + kPagesAhead < order_.take.page_count) prefetch_start_of(staged(position + kPagesAhead));
      const std::byte* const page = place == Place::kFrame ? frame(position) : staged(position);
      Taken& outcome = block_.report.outcomes[position];
      if (place < Place::kNowhere) {
        outcome = place == Place::kUntried ? Taken::kSkipped : Taken::kRefused;
      } else if (place == Place::kNowhere || is_zero_page(page)) {
        outcome = Taken::kZero;
      } else {
        const Fingerprint fingerprint = block_.report.fingerprints[position] =
            fingerprint_of(block_.key, page);
        const bool is_same = order_.take.has_copy[position] && fingerprint == order_.take.copies[position];
        outcome = is_same ? Taken::kUnchanged : Taken::kChanged;
        // Not by memcpy, which the program may have replaced.
        if (!is_same && frame(changed++) != page) processor::copy(frame(changed - 1), page, kPageBytes);
      }
    }
  }

  // Pages that are hashed together are fetched from RAM together.
  static constexpr std::size_t kPagesAhead = 8;

  State& state_;
  SharedBlock& block_ = state_.block();
  const Order& order_ = block_.order;
  int faults_;
  std::array<Place, TakeOrder::kMaxPages> places_{};
  std::size_t doubtful_until_ = 0;
  PageRange unshared_;
  bool moves_ = order_.moves;
  Copier copier_{state_};
};

// Answers for each run, in the place of a page.
void mark(State& state) {
  SharedBlock& block = state.block();
  const Order& order = block.order;
  const AdvisingGate advising{block};
  for (std::size_t index = 0; index < order.take.run_count; ++index) {
    const TakingGate gate{block};
    const bool is_current = advising.is_open() && gate.is_open() && is_up_to_date(state);
    block.report.outcomes[index] = is_current ? Taken::kUnchanged : Taken::kSkipped;
    if (!is_current) continue;
    raw::advise(order.take.runs[index], order.kind == Order::Kind::kMark ? MADV_DONTFORK : MADV_DOFORK);
    if (order.kind == Order::Kind::kMark) raw::advise(order.take.runs[index], MADV_NOHUGEPAGE);
  }
}

}  // namespace

void carry_out(State& state) {
  state.block().order.kind == Order::Kind::kTake ? Taker{state}.take() : mark(state);
}

}  // namespace farheap::helper
