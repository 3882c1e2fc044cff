#include "core/paging/fetch/streams.h"

namespace farheap {
namespace {

constexpr std::uint64_t kMinWindowPages = 4;
constexpr std::uint64_t kFirstWindowPages = 8;
constexpr std::int64_t kMaxStridePages = 1 << 16;
constexpr int kMaxConfidence = 8;
constexpr int kTrailPages = 32;
constexpr int kMaxSkippedPages = 2;
constexpr int kShortestWalkPages = 8;
constexpr int kLongestWalkPages = 300;
// A stream counts as running for this many faults after its last.
constexpr std::uint64_t running_faults(std::size_t threads) {
  return std::max<std::uint64_t>(64, 8 * threads);
}

std::int64_t distance(Page from, Page to) { return static_cast<std::int64_t>(to - from); }

Window first_window(Page page, std::int64_t stride, std::uint64_t count) {
  return {.first = page, .stride = stride, .count = count, .marker_from = count / 2};
}

}  // namespace

Streams::Verdict Streams::on_fault(Page page, Circumstances circumstances) {
  ++faults_;
  thread_ = circumstances.thread;
  census_.on_fault(thread_);
  for (const std::span<Stream> some : streams()) {
    for (Stream& stream : some) {
      if (const std::optional<Verdict> verdict = follow(stream, page, circumstances.requested))
        return *verdict;
    }
  }
  if (circumstances.sequential) return start(page, 1, largest_window());
  if (const std::int64_t walked = detect_walk(page); walked != 0) {
    const std::uint64_t count = std::min(std::abs(walked) / 2 + kMinWindowPages, largest_window());
    return start(page, walked > 0 ? 1 : -1, count);
  }
  const std::int64_t stride = detect_stride(page);
  if (stride == 0) return {};
  // Threads overlap their round trips.
  const std::uint64_t count = kFirstWindowPages + std::min(in_flight_ / threads(), largest_window() / 2);
  return start(page, stride, confidence_ >= 0 ? count : kMinWindowPages);
}

std::optional<Streams::Verdict> Streams::follow(Stream& stream, Page page, bool requested) {
  const Window last = stream.window;
  const std::int64_t direction = last.stride > 0 ? 1 : -1;
  // Pages that were resident anyway can carry the program some way past its window.
  const bool within_reach = distance(stream.reached, page) * direction > 0 &&
                            distance(page, last.at(2 * last.count)) * direction > 0;
  if (last.count == 0 || !within_reach || distance(last.first, page) % last.stride != 0) return std::nullopt;
  if (!could_have_walked(stream.reached, page, last.stride, kTrailPages)) return std::nullopt;

  const bool is_new = stream.reached == last.first && last.marker_from != 0;
  const auto passed = static_cast<std::uint64_t>(distance(stream.reached, page) / last.stride) - 1;
  Verdict verdict{
      .in_stream = true, .pages_reached = std::min(passed, stream.unproven_pages), .stream = stream.id};
  stream.unproven_pages -= verdict.pages_reached;
  stream.reached = page;
  stream.last_used = faults_;
  stream.thread = thread_;
  const std::int64_t position = distance(last.first, page) / last.stride;
  if (position < 0) {
    if (requested) return verdict;  // In the window before, which the pager has yet to finish.
    // What was read ahead is gone again, or the program is going over the same pages once more.
    verdict.window = stream.window = first_window(page, last.stride, kFirstWindowPages);
    return verdict;
  }

  if (is_new) score(true);
  const std::uint64_t count = std::min(2 * last.count, largest_window());
  if (static_cast<std::uint64_t>(position) < last.count) {
    stream.window = {.first = last.at(last.count), .stride = last.stride, .count = count, .marker_from = 0};
  } else {
    stream.window = first_window(page, last.stride, std::min(count, last.count));
  }
  stream.unproven_pages += stream.window.count;
  verdict.window = stream.window;
  return verdict;
}

// A program that came here along the stream would have faulted earlier on any absent page, unless it
// skips a few. A random fault that falls near a stream has many just behind it.
bool Streams::could_have_walked(Page from, Page to, std::int64_t stride, int trail_pages) const {
  int absent = 0;
  for (Page page = to - stride; page != from && trail_pages-- > 0; page -= stride) {
    const PageState state = table_.state_of(page);
    if ((state == PageState::kFar || state == PageState::kEmpty) && ++absent > kMaxSkippedPages) return false;
  }
  return true;
}

// Where neighbours come with each fault, a program that goes straight on faults only now and then, and at
// no steady distance. Returns how far it has come since the last time, or zero.
std::int64_t Streams::detect_walk(Page page) {
  for (const std::span<Stray> some : strays()) {
    for (Stray& stray : some) {
      const std::int64_t step = distance(stray.page, page);
      if (std::abs(step) < kShortestWalkPages || std::abs(step) > kLongestWalkPages) continue;
      if (!could_have_walked(stray.page, page, step > 0 ? 1 : -1, kLongestWalkPages)) continue;
      stray = {};
      return step;
    }
  }
  return 0;
}

// Three faults in step make a stream. While streams have been paying, two adjacent ones are enough.
std::int64_t Streams::detect_stride(Page page) {
  std::int64_t nearest = kMaxStridePages + 1;
  for (const std::span<Stray> some : strays()) {
    for (Stray& stray : some) {
      const std::int64_t step = distance(stray.page, page);
      if (step == 0) continue;
      if (step == stray.step || (std::abs(step) == 1 && confidence_ >= 0)) {
        stray = {};
        return step;
      }
      if (std::abs(step) < std::abs(nearest)) nearest = step;
    }
  }
  const Stray oldest = shared_.add(Stray{page, nearest <= kMaxStridePages ? nearest : 0, thread_});
  if (oldest.page != 0) own_of(oldest.thread).add(oldest);
  return 0;
}

Streams::Verdict Streams::start(Page page, std::int64_t stride, std::uint64_t count) {
  score(false);
  const Stream stream{.id = faults_,
                      .reached = page,
                      .window = first_window(page, stride, count),
                      .unproven_pages = count,
                      .last_used = faults_,
                      .thread = thread_};
  if (const Stream oldest = shared_.add(stream); oldest.window.count != 0) own_of(oldest.thread).add(oldest);
  return {.in_stream = true, .window = stream.window, .stream = stream.id};
}

// Every start costs a point and every start that is followed wins two, so one in two must pay.
void Streams::score(bool useful) {
  confidence_ = std::clamp(confidence_ + (useful ? 2 : -1), -kMaxConfidence, kMaxConfidence);
}

std::uint64_t Streams::largest_window() const {
  std::uint64_t others_pages = 0;
  std::uint64_t running = 0;
  const auto count = [&](std::span<const Stream> streams) {
    for (const Stream& stream : streams) {
      if (stream.window.count == 0 || faults_ - stream.last_used >= running_faults(threads())) continue;
      ++running;
      others_pages += stream.last_used == faults_ ? 0 : stream.window.count;
    }
  };
  count(shared_.streams);
  for (const auto& [thread, own] : own_) count(own.streams);
  // Each stream is up to two windows ahead. It may have a fair share, or what the others leave.
  const std::uint64_t total = allowance_ / 2;
  const std::uint64_t share =
      std::max(total / std::max<std::uint64_t>(running, 1), total - std::min(total, others_pages));
  return std::clamp(share, kMinWindowPages, kMaxWindowPages);
}

}  // namespace farheap
