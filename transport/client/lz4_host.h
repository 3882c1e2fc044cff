// The compressed tier's machine: LZ4, whose pages unpack several times as fast as zstd's. One thread at a
// time.
#pragma once

#include "core/store/tier/tier_host.h"

namespace farheap {

class Lz4Host final : public TierHost {
 public:
  std::size_t compress(const std::byte* page, std::span<std::byte> record) override;
  bool decompress(std::span<const std::byte> record, std::byte* page) override;
  void vacate(std::span<std::byte> pages) override;
  Instant now() override;
};

}  // namespace farheap
