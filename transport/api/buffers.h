// The memory that is registered with one queue. For the queue's thread.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/channel/channel.h"

namespace farheap::api {

class Buffers {
 public:
  static constexpr std::size_t kMaxBuffers = 256;

  Buffers() = default;
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers();

  Status add(std::span<std::byte> memory, Channel& channel);
  // `channel` is null once it has been destroyed.
  Status remove(const void* start, Channel* channel);

  // Nothing unless the whole range lies in one buffer.
  std::optional<BufferKey> key_of(const void* start, std::size_t bytes) const;

 private:
  struct Buffer {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    BufferKey key = BufferKey::kUnregistered;
    bool pinned = false;
  };

  std::vector<Buffer>::const_iterator first_ending_after(std::uintptr_t address) const;
  void unpin(const Buffer& buffer) const;

  std::vector<Buffer> buffers_;  // In address order.
};

}  // namespace farheap::api
