// The memory of the compressed tier. Cells of each size lie side by side with no holes, since the last takes
// the place of one that is freed. So the tier needs no cleaning, and gives memory back as it empties. Only
// the store's thread calls it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/store/tier/tier_host.h"

namespace farheap {

enum class RecordId : std::uint32_t { kNone = 0 };

// A cell is named by the length of its record and a position. It also holds the record's id.
class Cells {
 public:
  static constexpr std::size_t cell_bytes(std::size_t length) {
    return round_up(sizeof(RecordId) + length, kStep);
  }

  explicit Cells(TierHost& host) : host_(host) {}

  std::uint32_t add(RecordId owner, std::span<const std::byte> record);
  // Returns the owner of the cell that has moved to this position, if any has.
  std::optional<RecordId> remove(std::size_t length, std::uint32_t position);
  std::span<const std::byte> record_at(std::size_t length, std::uint32_t position) const {
    return {address_of(length, position) + sizeof(RecordId), length};
  }

  // Without a few spare chunks.
  std::uint64_t bytes() const { return chunks_in_use_ * kChunkBytes; }

 private:
  static constexpr std::size_t kStep = 64;
  static constexpr std::size_t kChunkBytes = 16 * kKiB;
  static constexpr std::size_t kChunksPerBlock = 256;
  static constexpr std::size_t kSpareChunks = 16;

  struct SizeClass {
    std::vector<std::byte*> chunks;
    std::uint32_t count = 0;
  };
  struct alignas(kPageBytes) Block {
    std::array<std::byte, kChunksPerBlock * kChunkBytes> bytes;
  };

  static std::size_t class_of(std::size_t length) { return cell_bytes(length) / kStep - 1; }
  std::byte* address_of(std::size_t length, std::uint32_t position) const;
  std::byte* take_chunk();
  void give_back(std::byte* chunk);

  TierHost& host_;
  std::array<SizeClass, (sizeof(RecordId) + kMaxRecordBytes + kStep - 1) / kStep> classes_;
  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<std::byte*> spare_;
  std::vector<std::byte*> vacant_;  // With no memory behind them.
  std::uint64_t chunks_in_use_ = 0;
};

}  // namespace farheap
