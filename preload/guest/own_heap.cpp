#include "preload/guest/own_heap.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <mutex>
#include <new>

#include "core/base/log.h"
#include "preload/guest/own_space.h"
#include "preload/guest/raw.h"
#include "preload/guest/sync.h"

namespace farheap {

constinit thread_local bool malloc_is_fenced = false;
constinit thread_local bool acting_for_farheap = false;
constinit std::atomic<std::uintptr_t> fenced_heap::end_address{0};

namespace {

// Before each block.
struct Header {
  std::size_t span_bytes;
  std::size_t offset;  // From the start of the span to the block.
};

constexpr std::size_t kGrain = sizeof(Header);
constexpr std::size_t kLargestExactSpan = 8 * kKiB;  // Larger ones are powers of two.
constexpr std::size_t kSmallestMappedSpan = 64 * kKiB;
constexpr std::size_t kChunkBytes = 256 * kKiB;

Header& header_of(const void* block) { return *(static_cast<Header*>(const_cast<void*>(block)) - 1); }

// A free list for each size, over chunks from `grow`.
class Heap {
 public:
  using Grow = std::byte* (*)(std::size_t bytes);

  constexpr Heap(Grow grow, bool maps_large_spans) : grow_(grow), maps_large_spans_(maps_large_spans) {}

  void* allocate(std::size_t bytes, std::size_t alignment) {
    if (bytes > kMaxBytes || alignment > kMaxBytes) return nullptr;
    std::size_t span_bytes = round_up(std::max<std::size_t>(bytes, 1) + std::max(alignment, kGrain), kGrain);
    if (span_bytes > kLargestExactSpan) span_bytes = std::bit_ceil(span_bytes);
    std::byte* span = is_mapped(span_bytes) ? grow_(span_bytes) : take_span(span_bytes);
    if (span == nullptr) return nullptr;
    const auto start = reinterpret_cast<std::uintptr_t>(span);
    const std::size_t offset = round_up(start + kGrain, alignment) - start;
    header_of(span + offset) = {span_bytes, offset};
    return span + offset;
  }

  void release(void* block) {
    if (block == nullptr) return;
    const Header header = header_of(block);
    std::byte* span = static_cast<std::byte*>(block) - header.offset;
    if (is_mapped(header.span_bytes)) {
      raw::call(SYS_munmap, span, header.span_bytes);
      return;
    }
    const std::scoped_lock guard{lock_};
    FreeSpan*& list = list_for(header.span_bytes);
    list = new (span) FreeSpan{list};
  }

  // A thread that was in here at the fork may have left the lists torn.
  void resume_in_child() {
    if (!lock_.break_open()) return;
    free_ = {};
    chunk_left_ = 0;
  }

 private:
  struct FreeSpan {
    FreeSpan* next;
  };
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 40;

  bool is_mapped(std::size_t span_bytes) const {
    return maps_large_spans_ && span_bytes >= kSmallestMappedSpan;
  }

  FreeSpan*& list_for(std::size_t span_bytes) {
    return free_[span_bytes <= kLargestExactSpan ? span_bytes / kGrain
                                                 : kLargestExactSpan / kGrain + std::bit_width(span_bytes)];
  }

  std::byte* take_span(std::size_t span_bytes) {
    const std::scoped_lock guard{lock_};
    if (FreeSpan*& list = list_for(span_bytes); list != nullptr) {
      return reinterpret_cast<std::byte*>(std::exchange(list, list->next));
    }
    if (span_bytes >= kChunkBytes) return grow_(span_bytes);
    if (span_bytes > chunk_left_) {
      chunk_ = grow_(kChunkBytes);
      chunk_left_ = chunk_ != nullptr ? kChunkBytes : 0;
      if (chunk_ == nullptr) return nullptr;
    }
    chunk_left_ -= span_bytes;
    return std::exchange(chunk_, chunk_ + span_bytes);
  }

  Grow grow_;
  bool maps_large_spans_;
  Lock lock_;
  std::array<FreeSpan*, kLargestExactSpan / kGrain + 64> free_{};
  std::byte* chunk_ = nullptr;
  std::size_t chunk_left_ = 0;
};

std::byte* grow_anywhere(std::size_t bytes) {
  std::byte* start = own_space::map(bytes, PROT_READ | PROT_WRITE);
  return start != nullptr ? start : own_space::take_from_reserve(bytes);
}

// Called under the heap's lock.
std::byte* grow_inside_fence(std::size_t bytes) {
  static constinit std::size_t left = 0;
  std::uintptr_t end = fenced_heap::end_address.load(std::memory_order_relaxed);
  if (end == 0) {
    const std::byte* start = own_space::map(fenced_heap::kBytes, PROT_NONE, MAP_NORESERVE);
    if (start == nullptr) return nullptr;
    end = reinterpret_cast<std::uintptr_t>(start) + fenced_heap::kBytes;
    left = fenced_heap::kBytes;
    fenced_heap::end_address.store(end, std::memory_order_relaxed);
  }
  if (bytes > left || raw::call(SYS_mprotect, end - left, bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
  return reinterpret_cast<std::byte*>(end - std::exchange(left, left - bytes));
}

constinit Heap own{grow_anywhere, true};
constinit Heap apart{grow_anywhere, true};
constinit Heap fenced{grow_inside_fence, false};

void* allocate_or_die(Heap& heap, std::size_t bytes, std::size_t alignment) {
  void* block = heap.allocate(bytes, alignment);
  if (block == nullptr) fatal("out of memory for page tables; raise `ulimit -v` or vm.max_map_count");
  return block;
}

}  // namespace

void* fenced_heap::allocate(std::size_t bytes, std::size_t alignment) {
  return fenced.allocate(bytes, alignment);
}
void fenced_heap::release(void* block) { fenced.release(block); }
std::size_t fenced_heap::size_of(const void* block) {
  return header_of(block).span_bytes - header_of(block).offset;
}

void* allocate_apart(std::size_t bytes) { return allocate_or_die(apart, bytes, kGrain); }
void release_apart(void* block) { apart.release(block); }

void resume_own_heaps_in_child() {
  own.resume_in_child();
  fenced.resume_in_child();
}

// What the linker substitutes for `new` and `delete` in this library. A size or a nothrow tag is a
// trailing argument, so one function serves each group.
extern "C" {
void* farheap_own_new(std::size_t bytes) { return allocate_or_die(own, bytes, kGrain); }
void* farheap_own_new_aligned(std::size_t bytes, std::size_t alignment) {
  return allocate_or_die(own, bytes, alignment);
}
void farheap_own_delete(void* block) { own.release(block); }
}

}  // namespace farheap
