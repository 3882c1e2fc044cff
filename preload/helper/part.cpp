#include "preload/helper/part.h"

#include <sys/mman.h>

#include <algorithm>

#include "preload/helper/gates.h"
#include "preload/protocol/uffd.h"

namespace farheap::helper {
namespace {

constexpr int kMaxAttempts = 4;
// Pages that are hashed together are fetched from RAM together.
constexpr std::size_t kPagesAhead = 8;

}  // namespace

Part::Part(State& state, std::size_t index, std::size_t count)
    : state_(state),
      faults_(state[Offered::kFaults]),
      staging_(area::staging_in(state.area, index)),
      begin_(order_.page_count * index / count),
      end_(order_.page_count * (index + 1) / count) {}

std::byte* Part::staged(std::size_t position) const {
  return reinterpret_cast<std::byte*>(staging_.address()) + (position - begin_) * kPageBytes;
}

std::byte* Part::frame(std::size_t position) const {
  return state_.address_of(area::kFrames + order_.first_frame + position);
}

const std::byte* Part::contents(std::size_t position) const {
  return places_[position] == Place::kFrame ? frame(position) : staged(position);
}

void Part::take(Copier* copier) {
  needs_copier_ = false;
  // After mlockall, locked pages could move there.
  if (moves_) raw::call(SYS_munlock, staging_.address(), staging_.bytes());
  if (moves_) uffd::watch(faults_, staging_, UFFDIO_REGISTER_MODE_MISSING);
  while (next_ < end_) {
    const std::size_t done = take_some(copier);
    if (done == 0) break;
    next_ += done;
  }
  // While it is watched, dropping it would be an event that the agent had to read.
  if (moves_) uffd::unwatch(faults_, staging_);
  if (!needs_copier_) report();
}

std::size_t Part::take_some(Copier* copier) {
  while (next_ - run_begin_ >= order_.runs[run_].size()) run_begin_ += order_.runs[run_++].size();
  const Page first = order_.runs[run_].begin + (next_ - run_begin_);
  const PageRange rest = order_.runs[run_].clipped_to({first, first + (end_ - next_)});
  if (moves_) return move_some(rest, copier);
  Span span = Span::of(rest);
  for (std::size_t run = run_ + 1; run < order_.run_count && order_.joins[run]; ++run)
    span.add(order_.runs[run]);
  return copy_some(span, copier);
}

std::size_t Part::note(std::size_t pages, Place place) {
  for (std::size_t index = 0; index < pages; ++index) places_[next_ + index] = place;
  return pages;
}

std::size_t Part::copy_some(Span span, Copier* copier) {
  needs_copier_ = copier == nullptr;
  if (needs_copier_) return 0;
  const Copier::Result result = copier->take(span, frame(next_));
  for (std::size_t index = 0; index < result.pages; ++index)
    places_[next_ + index] = (result.out >> index & 1) != 0 ? Place::kFrame : Place::kStays;
  return result.pages;
}

std::size_t Part::move_some(const PageRange whole, Copier* copier) {
  PageRange pages = whole;
  for (int attempt = 0; attempt < kMaxAttempts;) {
    uffd::Move request{.to = reinterpret_cast<std::uintptr_t>(staged(next_)),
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
    if (result != 0) doubtful_until_ = std::max(doubtful_until_, next_ + pages.size());
    if (request.moved > 0) return note(request.moved / kPageBytes, Place::kStaging);
    // A mapping that has just been moved away gives the same error as a hole.
    if (result == -ENOENT) return is_hole ? note(1, Place::kNowhere) : 0;
    if (result == -EINVAL && pages.size() > 1) {
      pages.end = pages.begin + pages.size() / 2;  // It may span two mappings.
    } else if (result == -EINVAL) {
      return copy_some(Span::of(whole), copier);
    } else if (result != -EAGAIN) {
      return note(1, Place::kStays);
    } else {
      ++attempt;
    }
  }
  return 0;
}

// A page that fork has shared cannot move until it is written to.
void Part::unshare(PageRange pages) {
  unshared_ = pages;
  uffd::write_protect(faults_, pages, false);
  for (Page page = pages.begin; page < pages.end; ++page) write_to(page);
}

void Part::report() {
  for (std::size_t position = begin_; position < end_; ++position) {
    Place& place = places_[position];
    // A move that fails may have done more than it says. A page of zeros that went unseen is no loss.
    if (place < Place::kStaging && position < doubtful_until_ && !is_zero_page(staged(position)))
      place = Place::kStaging;
    if (position + kPagesAhead < end_) prefetch_start_of(staged(position + kPagesAhead));
    Taken outcome = Taken::kZero;
    if (place < Place::kNowhere) {
      outcome = place == Place::kUntried ? Taken::kSkipped : Taken::kRefused;
    } else if (place != Place::kNowhere && !is_zero_page(contents(position))) {
      const Fingerprint fingerprint = block_.report.fingerprints[position] =
          fingerprint_of(block_.key, contents(position));
      const bool is_same = order_.has_copy[position] && fingerprint == order_.copies[position];
      outcome = is_same ? Taken::kUnchanged : Taken::kChanged;
    }
    block_.report.outcomes[position] = outcome;
    if (outcome != Taken::kChanged) continue;
    if (begin_ == 0) put_in_frame(position, changed_);
    ++changed_;
  }
}

// Not by memcpy, which the program may have replaced.
void Part::put_in_frame(std::size_t position, std::size_t index) const {
  if (frame(index) != contents(position)) processor::copy(frame(index), contents(position), kPageBytes);
}

// The first part knows its frames from the start, and has filled each while the page was in the cache.
void Part::hand_over(std::size_t first_frame) {
  for (std::size_t position = begin_; begin_ != 0 && position < end_; ++position) {
    if (block_.report.outcomes[position] == Taken::kChanged) put_in_frame(position, first_frame++);
  }
  if (!moves_ || raw::advise(staging_, MADV_DONTNEED) == 0) return;
  raw::call(SYS_munlock, staging_.address(), staging_.bytes());  // The program has just called mlockall.
  raw::advise(staging_, MADV_DONTNEED);
}

}  // namespace farheap::helper
