// What the helper does for the agent: takes pages out, and marks mappings.
//
// A page goes out by UFFDIO_MOVE, which is atomic and refuses pinned pages. Where the kernel lacks that, or
// the page is not plainly read-write, it is write-protected, copied and dropped, which is safe only while
// nothing can have it pinned. No step may fault on the program's memory: the agent would wait for this order.
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "preload/helper/state.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {
namespace {

constexpr int kMaxYields = 100'000;
constexpr int kMaxAttempts = 4;

// Held around each call that the kernel would refuse while a change of mappings is unread.
class TakingGate {
 public:
  explicit TakingGate(SharedBlock& block) : block_(block) {
    for (int yields = 0; yields < kMaxYields; ++yields) {
      if (block.agent_is_reading == 0) {
        block.helper_is_taking = 1;
        if ((is_open_ = block.agent_is_reading == 0)) break;
        block.helper_is_taking = 0;
      }
      raw::call(SYS_sched_yield);
    }
    is_open_ = is_open_ && block.order_is_cancelled == 0;
  }
  TakingGate(const TakingGate&) = delete;
  ~TakingGate() { block_.helper_is_taking = 0; }
  bool is_open() const { return is_open_; }

 private:
  SharedBlock& block_;
  bool is_open_ = false;
};

// Held from when a range is known to be managed until madvise has acted on it.
class AdvisingGate {
 public:
  explicit AdvisingGate(SharedBlock& block) : block_(block) {
    block.helper_is_advising = 1;
    is_open_ = block.program_is_remapping == 0;
  }
  AdvisingGate(const AdvisingGate&) = delete;
  ~AdvisingGate() {
    block_.helper_is_advising = 0;
    if (block_.program_is_remapping != 0) futex_wake_all(block_.helper_is_advising);
  }
  bool is_open() const { return is_open_; }

 private:
  SharedBlock& block_;
  bool is_open_ = false;
};

// False while the agent has yet to read a change of mappings. The call has no effect.
bool is_up_to_date(State& state) {
  return uffd::write_protect(state[Offered::kFaults], PageRange::single(state.area + area::kStack), false) !=
         -EAGAIN;
}

class Taker {
 public:
  explicit Taker(State& state) : state_(state), faults_(state[Offered::kFaults]) {}

  void take() {
    if (state_.moves) uffd::watch(faults_, staging(), UFFDIO_REGISTER_MODE_WP);
    std::size_t position = 0;
    for (PageRange run : std::span{order_.take.runs}.first(order_.take.run_count)) {
      while (!run.empty() && !is_interrupted_) {
        const Step step = state_.moves ? move_some(run, position) : copy_some(run, position);
        for (std::size_t index = 0; index < step.pages; ++index) places_[position++] = step.place;
        run.begin += step.pages;
      }
    }
    if (is_guarded_) raw::call(SYS_fcntl, state_[Offered::kTripwire], F_SETFL, 0);
    // While it is watched, dropping it would be an event that the agent had to read.
    if (state_.moves) uffd::unwatch(faults_, staging());
    report();
    if (!state_.moves || raw::advise(staging(), MADV_DONTNEED) == 0) return;
    raw::call(SYS_munlock, staging().address(), staging().bytes());  // The program has called mlockall.
    raw::advise(staging(), MADV_DONTNEED);
  }

 private:
  enum class Place : std::uint8_t { kUntried, kStays, kNowhere, kStaging, kFrame };
  struct Step {
    std::uint64_t pages = 1;
    Place place = Place::kStays;
  };

  PageRange staging() const { return {state_.area + area::kStaging, state_.area + area::kStatistics}; }
  std::byte* staged(std::size_t position) const { return state_.address_of(area::kStaging + position); }
  std::byte* frame(std::size_t position) const {
    return state_.address_of(area::kFrames + order_.take.first_frame + position);
  }

  Step interrupt() {
    is_interrupted_ = true;
    return {0};
  }

  Step move_some(const PageRange whole, std::size_t position) {
    PageRange pages = whole;
    for (int attempt = 0; attempt < kMaxAttempts;) {
      uffd::Move request{.to = reinterpret_cast<std::uintptr_t>(staged(position)),
                         .from = pages.address(),
                         .bytes = pages.bytes()};
      long result = 0;
      bool is_hole = false;
      {
        const TakingGate gate{block_};
        if (!gate.is_open()) return interrupt();
        result = raw::call(SYS_ioctl, faults_, uffd::kMove, &request);
        is_hole = result == -ENOENT && is_up_to_date(state_);
        if (result == -EBUSY && !unshared_.contains(pages.begin)) {
          unshare(pages);
          continue;
        }
      }
      if (result != 0) doubtful_until_ = std::max(doubtful_until_, position + pages.size());
      if (request.moved > 0) return {static_cast<std::uint64_t>(request.moved) / kPageBytes, Place::kStaging};
      // A mapping that has just been moved away gives the same error as a hole.
      if (result == -ENOENT) return is_hole ? Step{.place = Place::kNowhere} : interrupt();
      if (result == -EINVAL && pages.size() > 1) {
        pages.end = pages.begin + pages.size() / 2;  // It may span two mappings.
      } else if (result == -EINVAL) {
        return copy_some(whole, position);
      } else if (result != -EAGAIN) {
        return {};
      } else {
        ++attempt;
      }
    }
    return interrupt();
  }

  // Adds zero to a futex, which fails rather than waits if the page is absent.
  bool write_to(Page page) {
    return raw::call(SYS_futex, &unshared_, FUTEX_WAKE_OP_PRIVATE, 0, 0, page << kPageShift,
                     FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7a5)) >= 0;
  }

  // A page that fork has shared cannot move until it is written to.
  void unshare(PageRange pages) {
    unshared_ = pages;
    uffd::write_protect(faults_, pages, false);
    for (Page page = pages.begin; page < pages.end; ++page) write_to(page);
  }

  // Shortens `pages` to those before the first writable one.
  long keep_unwritable(PageRange& pages) {
    const TakingGate gate{block_};
    const long result = gate.is_open() ? uffd::write_protect(faults_, pages, false) : -EAGAIN;
    Page end = pages.begin;
    while (result == 0 && end < pages.end && !write_to(end)) ++end;
    pages.end = end;
    return pages.empty() && result == 0 ? -EBUSY : result;
  }

  Step copy_some(PageRange pages, std::size_t position) {
    const bool is_locked = raw::call(SYS_msync, pages.address(), pages.bytes(), MS_INVALIDATE) == -EBUSY;
    if (order_.may_copy == Order::MayCopy::kNone || is_locked) return {pages.size()};
    const AdvisingGate advising{block_};
    if (!advising.is_open() || !guard_against_agents_end()) return interrupt();
    long result = order_.may_copy == Order::MayCopy::kAny ? 0 : keep_unwritable(pages);
    if (result == 0) result = protect(pages);
    if (result == -EAGAIN) return interrupt();
    if (result != 0) return {};
    // From here no new pin for writing can be made, so a look at the old ones is conclusive.
    const bool is_safe = block_.pins_announced == order_.pins_seen;
    const long bytes = is_safe ? raw::call(SYS_pread64, state_[Offered::kMemory], frame(position),
                                           pages.bytes(), pages.address())
                               : 0;
    const PageRange out{pages.begin, pages.begin + std::max(bytes, 0L) / kPageBytes};
    if (!out.empty()) {
      block_.dropping_end = out.end;
      ++block_.drops_begun;
      // Whatever stays is still protected, so the agent hears of it before it changes.
      raw::advise(out, MADV_DONTNEED);
    }
    block_.copying_end = 0;
    if (out != pages) uffd::write_protect(faults_, {out.end, pages.end}, false);
    if (!is_safe) return interrupt();
    return out.empty() ? Step{} : Step{out.size(), Place::kFrame};
  }

  // Shortens `pages` until they lie in one mapping, as older kernels need.
  long protect(PageRange& pages) {
    const TakingGate gate{block_};
    if (!gate.is_open()) return -EAGAIN;
    long result = uffd::write_protect(faults_, pages, true);
    while (result == -ENOENT && pages.size() > 1) {
      pages.end = pages.begin + pages.size() / 2;
      result = uffd::write_protect(faults_, pages, true);
    }
    block_.copying_begin = pages.begin;
    block_.copying_end = result == 0 ? pages.end : 0;
    return result;
  }

  // A drop waits until the agent has read its event. Should the agent die meanwhile, the kernel kills the
  // helper, and then the program.
  bool guard_against_agents_end() {
    if (std::exchange(is_guarded_, true)) return true;
    raw::call(SYS_fcntl, state_[Offered::kTripwire], F_SETFL, O_ASYNC);
    pollfd wire{.fd = state_[Offered::kTripwire], .events = POLLIN};
    return raw::call(SYS_poll, &wire, 1, 0) == 0;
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
        if (!is_same && frame(changed++) != page) copy_page(frame(changed - 1), page);
      }
    }
  }

  // Not by memcpy, which the program may have replaced.
  static void copy_page(std::byte* to, const std::byte* from) {
    std::size_t bytes = kPageBytes;
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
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
  bool is_interrupted_ = false;
  bool is_guarded_ = false;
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
