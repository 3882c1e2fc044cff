#include "transport/api/buffers.h"

#include <sys/mman.h>

#include <algorithm>

#include "transport/api/farheap.h"

namespace farheap::api {
namespace {

void* pointer_to(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

// An asynchronous msync does nothing except look for holes.
bool is_mapped(std::uintptr_t begin, std::uintptr_t end) {
  const std::uintptr_t first_page = round_down(begin, kPageBytes);
  return ::msync(pointer_to(first_page), end - first_page, MS_ASYNC) == 0;
}

// A device goes on using the frames that it was given, so the pager must leave them where they are. Pages
// that were never touched are filled in too: registering cannot wait for the pager, and would fail on them.
void pin(std::uintptr_t begin, std::uintptr_t end) {
  const std::uintptr_t first_page = round_down(begin, kPageBytes);
  farheap_pin(pointer_to(first_page), end - first_page);
  ::madvise(pointer_to(first_page), end - first_page, MADV_POPULATE_WRITE);
}

}  // namespace

Buffers::~Buffers() {
  while (!buffers_.empty()) {
    const Buffer last = buffers_.back();
    buffers_.pop_back();
    unpin(last);
  }
}

Status Buffers::add(std::span<std::byte> memory, Channel& channel) {
  const auto begin = reinterpret_cast<std::uintptr_t>(memory.data());
  Buffer buffer{.begin = begin, .end = begin + memory.size(), .pinned = channel.limits().needs_registration};
  if (buffer.end <= begin || !is_mapped(begin, buffer.end)) {
    return {Error::kInvalid, format_text("cannot register %zu bytes at %p: that is not mapped memory",
                                         memory.size(), pointer_to(begin))};
  }
  const auto next = first_ending_after(begin);
  if (next != buffers_.end() && next->begin < buffer.end) {
    return {Error::kInvalid, format_text("cannot register the buffer at %p: it overlaps the one at %p",
                                         pointer_to(begin), pointer_to(next->begin))};
  }
  if (buffers_.size() == kMaxBuffers) {
    return {Error::kBusy,
            format_text("a queue takes at most %zu buffers; register larger ones", kMaxBuffers)};
  }

  if (buffer.pinned) pin(begin, buffer.end);
  const Result<BufferKey> key = channel.register_buffer(memory);
  if (!key.ok()) {
    unpin(buffer);
    return key.status();
  }
  buffer.key = *key;
  buffers_.insert(next, buffer);
  return {};
}

Status Buffers::remove(const void* start, Channel* channel) {
  const auto begin = reinterpret_cast<std::uintptr_t>(start);
  const auto found = first_ending_after(begin);
  if (found == buffers_.end() || found->begin != begin) {
    return {Error::kInvalid, format_text("no buffer of this queue starts at %p", start)};
  }
  const Buffer buffer = *found;
  buffers_.erase(found);
  if (channel != nullptr) channel->unregister_buffer(buffer.key);
  unpin(buffer);
  return {};
}

std::optional<BufferKey> Buffers::key_of(const void* start, std::size_t bytes) const {
  const auto begin = reinterpret_cast<std::uintptr_t>(start);
  const auto found = first_ending_after(begin);
  if (found == buffers_.end() || begin < found->begin || bytes > found->end - begin) return std::nullopt;
  return found->key;
}

std::vector<Buffers::Buffer>::const_iterator Buffers::first_ending_after(std::uintptr_t address) const {
  return std::ranges::upper_bound(buffers_, address, {}, &Buffer::end);
}

// Leaves pinned a first or last page that it shares with a buffer that is still registered.
void Buffers::unpin(const Buffer& buffer) const {
  if (!buffer.pinned) return;
  const auto in_use = [this](std::uintptr_t page) {
    const auto other = first_ending_after(page);
    return other != buffers_.end() && other->begin < page + kPageBytes;
  };
  std::uintptr_t begin = round_down(buffer.begin, kPageBytes);
  std::uintptr_t end = round_up(buffer.end, kPageBytes);
  if (in_use(begin)) begin += kPageBytes;
  if (in_use(end - kPageBytes)) end -= kPageBytes;
  if (begin < end) farheap_unpin(pointer_to(begin), end - begin);
}

}  // namespace farheap::api
