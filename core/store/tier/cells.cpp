#include "core/store/tier/cells.h"

#include <cstring>

#include "core/base/log.h"

namespace farheap {

std::byte* Cells::address_of(std::size_t length, std::uint32_t position) const {
  const std::size_t per_chunk = kChunkBytes / cell_bytes(length);
  return classes_[class_of(length)].chunks[position / per_chunk] + position % per_chunk * cell_bytes(length);
}

std::uint32_t Cells::add(RecordId owner, std::span<const std::byte> record) {
  CHECK(record.size() <= kMaxRecordBytes);
  SizeClass& size = classes_[class_of(record.size())];
  if (size.count % (kChunkBytes / cell_bytes(record.size())) == 0) size.chunks.push_back(take_chunk());
  std::byte* const cell = address_of(record.size(), size.count);
  std::memcpy(cell, &owner, sizeof owner);
  std::memcpy(cell + sizeof owner, record.data(), record.size());
  return size.count++;
}

std::optional<RecordId> Cells::remove(std::size_t length, std::uint32_t position) {
  SizeClass& size = classes_[class_of(length)];
  CHECK(position < size.count);
  std::optional<RecordId> moved;
  if (position != --size.count) {
    std::memcpy(address_of(length, position), address_of(length, size.count), cell_bytes(length));
    std::memcpy(&moved.emplace(), address_of(length, position), sizeof(RecordId));
  }
  if (size.count % (kChunkBytes / cell_bytes(length)) != 0) return moved;
  give_back(size.chunks.back());
  size.chunks.pop_back();
  return moved;
}

std::byte* Cells::take_chunk() {
  if (spare_.empty() && vacant_.empty()) {
    Block& block = *blocks_.emplace_back(std::make_unique_for_overwrite<Block>());
    for (std::size_t chunk = kChunksPerBlock; chunk-- > 0;)
      vacant_.push_back(&block.bytes[chunk * kChunkBytes]);
  }
  std::vector<std::byte*>& from = spare_.empty() ? vacant_ : spare_;
  std::byte* const chunk = from.back();
  from.pop_back();
  ++chunks_in_use_;
  return chunk;
}

void Cells::give_back(std::byte* chunk) {
  --chunks_in_use_;
  if (spare_.size() < kSpareChunks) return spare_.push_back(chunk);
  host_.vacate({chunk, kChunkBytes});
  vacant_.push_back(chunk);
}

}  // namespace farheap
