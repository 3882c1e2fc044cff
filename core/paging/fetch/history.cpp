#include "core/paging/fetch/history.h"

#include <algorithm>

namespace farheap {
namespace {

constexpr std::size_t kFirstMisses = 1024;
constexpr std::size_t kMissesPerAnchor = 4;
// A page that was missed so lately is busy, and no lap has passed.
constexpr std::uint64_t kShortestLap = 1024;
// Pages that have stayed resident since are passed without a fault.
constexpr std::uint64_t kMaxSkipped = 16;
constexpr unsigned kProofs = 4;
constexpr std::uint64_t kFirstTrailPages = 8;
constexpr std::uint64_t kMaxTrailPages = 128;
// A trail with any proof keeps its place for so many faults after its last.
constexpr std::uint64_t kPatienceFaults = 64;

}  // namespace

std::optional<History::Code> History::code_of(Page page) {
  const std::span known = std::span{regions_}.first(region_count_);
  const std::size_t region = std::ranges::find(known, page >> kLowBits) - known.begin();
  if (region == regions_.size()) return std::nullopt;
  if (region == region_count_) regions_[region_count_++] = page >> kLowBits;
  return static_cast<Code>(region << kLowBits | (page & kLowMask));
}

Page History::page_at(std::uint64_t position) const {
  if (!holds(position)) return 0;
  return regions_[code_at(position) >> kLowBits] << kLowBits | (code_at(position) & kLowMask);
}

// Null for most pages: a trail needs only one of its own to begin at.
std::uint32_t* History::anchor_of(Code code) {
  const std::uint64_t hash = code * 0x9e3779b97f4a7c15 >> 32;
  return hash <= UINT32_MAX / kMissesPerAnchor ? &anchors_[hash & (anchors_.size() - 1)] : nullptr;
}

void History::append(Code code) {
  if (std::uint32_t* const anchor = anchor_of(code)) *anchor = static_cast<std::uint32_t>(end_);
  ring_[end_++ & (ring_.size() - 1)] = code;
}

void History::grow() {
  std::vector<Code> old(std::max(2 * ring_.size(), kFirstMisses));
  old.swap(ring_);
  anchors_.assign(ring_.size() / kMissesPerAnchor, 0);
  const std::uint64_t end = end_;
  for (end_ -= std::min<std::uint64_t>(end, old.size()); end_ < end;) append(old[end_ & (old.size() - 1)]);
}

void History::begin_trail_at(Code code) {
  const std::uint32_t* const anchor = anchor_of(code);
  if (anchor == nullptr) return;
  const std::uint64_t last = end_ - static_cast<std::uint32_t>(end_ - *anchor);
  if (!holds(last) || code_at(last) != code || end_ - last < kShortestLap) return;
  const auto worth = [](const Trail& trail) {
    return trail.last_used + (trail.proofs > 0 ? kPatienceFaults : 0);
  };
  *std::ranges::min_element(trails_, {}, worth) = {.reached = last + 1, .last_used = faults_};
}

std::optional<std::uint64_t> History::find_on(const Trail& trail, Code code) const {
  if (trail.reached == 0 || !holds(trail.reached)) return std::nullopt;
  const std::uint64_t known = std::max(trail.reached, trail.window.at(trail.window.count));
  for (std::uint64_t position = trail.reached; position < std::min(known + kMaxSkipped, end_); ++position) {
    if (code_at(position) == code) return position;
  }
  return std::nullopt;
}

Streams::Verdict History::on_fault(Page page, std::uint64_t capacity) {
  const std::optional<Code> code = code_of(page);
  if (!code) return {};
  ++faults_;
  const std::uint64_t most_misses = std::min(capacity * kMissesPerPage, kMaxMisses);
  if (ring_.empty() || (end_ >= ring_.size() && 2 * ring_.size() <= most_misses)) grow();
  for (Trail& trail : trails_) {
    if (const std::optional<std::uint64_t> position = find_on(trail, *code))
      return advance(trail, *position, std::clamp(capacity / 64, kFirstTrailPages, kMaxTrailPages));
  }
  begin_trail_at(*code);
  append(*code);
  return {};
}

Streams::Verdict History::advance(Trail& trail, std::uint64_t position, std::uint64_t largest_window) {
  const Window last = trail.window;
  Streams::Verdict verdict{.pages_reached = last.count > 0 ? position - trail.reached : 0};
  while (trail.reached <= position) append(code_at(trail.reached++));
  trail.last_used = faults_;
  if (++trail.proofs < kProofs || position < last.first) return verdict;
  const std::uint64_t count = std::clamp(2 * last.count, kFirstTrailPages, largest_window);
  const bool is_ahead = position < last.at(last.count);
  verdict.in_stream = true;
  verdict.window = trail.window = {.first = is_ahead ? last.at(last.count) : position + 1,
                                   .count = count,
                                   .marker_from = is_ahead ? 0 : count / 2};
  return verdict;
}

}  // namespace farheap
