// The size of the trial that `farheap doctor` ends with.
#pragma once

#include "core/base/units.h"

namespace farheap::cli {

inline constexpr std::uint64_t kTrialHeapBytes = 24 * kMiB;
inline constexpr std::uint64_t kTrialLocalBytes = 8 * kMiB;
inline constexpr unsigned kTrialSeconds = 60;  // After which SIGALRM ends it.

}  // namespace farheap::cli
