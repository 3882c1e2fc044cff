// What the pager asks of a process's helper, which alone can take pages out, and what that answers.
// Both are plain data, and cross between processes as they are.
#pragma once

#include <array>
#include <cstdint>

#include "core/base/fingerprint.h"
#include "core/paging/table/page.h"

namespace farheap {

// The arrays of pages run through all the runs, in order.
struct TakeOrder {
  static constexpr std::size_t kMaxRuns = 64;
  static constexpr std::size_t kMaxPages = 256;

  std::uint32_t run_count = 0;
  std::uint32_t page_count = 0;
  // Changed pages go to consecutive frames from this one. There is a frame for every page.
  std::uint32_t first_frame = 0;
  bool insists = false;  // The program wants pages out that were refused a moment ago.
  std::array<PageRange, kMaxRuns> runs;
  // The pages between this run and the one before are managed and absent, and stay so until the answer. Runs
  // that are joined like that make a span, which the helper can drop in one call.
  std::array<bool, kMaxRuns> joins;
  std::array<bool, kMaxPages> has_copy;
  std::array<Fingerprint, kMaxPages> copies;
};

enum class Taken : std::uint8_t {
  kSkipped,    // The mappings were changing, so it was not tried.
  kRefused,    // It is pinned or locked, and stays.
  kZero,       // It is absent now, as are the next two.
  kUnchanged,  // Its copy is still right.
  kChanged,    // Its contents are in the next frame.
};

struct TakeReport {
  std::array<Taken, TakeOrder::kMaxPages> outcomes{};
  std::array<Fingerprint, TakeOrder::kMaxPages> fingerprints{};  // Of those that changed.
};

}  // namespace farheap
