// What the compressed tier needs from the machine. The agent answers with LZ4, the simulator with a model.
// Several threads may compress and decompress at once.
#pragma once

#include <cstddef>
#include <span>

#include "core/base/units.h"

namespace farheap {

// A page that does not compress to this is left as it is.
inline constexpr std::size_t kMaxRecordBytes = kPageBytes * 11 / 16 - 4;

class TierHost {
 public:
  virtual ~TierHost() = default;

  // Returns the length of the record, or zero if it does not fit.
  virtual std::size_t compress(const std::byte* page, std::span<std::byte> record) = 0;
  // False unless it gives exactly one page. It keeps within both, whatever the record holds.
  virtual bool decompress(std::span<const std::byte> record, std::byte* page) = 0;
  // Gives up the memory behind whole pages.
  virtual void vacate(std::span<std::byte> pages) = 0;
  // For timing the first two.
  virtual Instant now() = 0;
};

}  // namespace farheap
