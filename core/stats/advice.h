// The warnings that say what to change: thrashing, and memory that cannot be paged. One thread at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/stats/snapshot.h"

namespace farheap {

struct Unpageable {
  std::uint64_t shared_bytes = 0;
  std::uint64_t locked_bytes = 0;
  std::uint64_t other_bytes = 0;
};

// A warning if most of a process's memory is out of farheap's reach, and enough to matter beside its limit;
// or if that fills half its cap.
std::optional<std::string> advise_on_unmanaged(const Snapshot& snapshot, const Unpageable& memory);

// Whether a process with this much memory in all could deserve that warning.
bool could_be_mostly_unmanaged(std::uint64_t anonymous_bytes, std::uint64_t limit_bytes);

// Notices a process that spends most of its time waiting for pages.
class ThrashWatch {
 public:
  static constexpr Duration kWindow = std::chrono::seconds{5};

  // A warning, if the process has thrashed for a whole window. Call it several times in each.
  std::optional<std::string> observe(const Snapshot& snapshot);

 private:
  struct Mark {
    std::uint64_t elapsed_ns = 0;
    std::uint64_t waited_ns = 0;
    std::uint64_t pages_fetched = 0;
  };

  Mark previous_;
  Mark start_;  // Since when it has been thrashing.
};

}  // namespace farheap
