// Memory that is never paged, for farheap's own use. Any thread.
//
// The linker points every `new` in this library at one such heap. A thread of the program may use that
// only until the pager runs, and under a lock that `fork` also takes. A second heap serves the `malloc`
// calls that libc and other libraries make on our behalf; it is fenced into one range of addresses, so
// that `free` can recognise its blocks whichever thread frees them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace farheap {

// Both are true on our own threads. While the first is, `malloc` uses the fenced heap; while the second
// is, the other wrappers stand aside.
extern constinit thread_local bool malloc_is_fenced;
extern constinit thread_local bool acting_for_farheap;

class RaisedFlag {
 public:
  explicit RaisedFlag(bool& flag) : flag_(flag), before_(std::exchange(flag, true)) {}
  RaisedFlag(const RaisedFlag&) = delete;
  ~RaisedFlag() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

// For a thread of the program that does our work, with its signals blocked.
class ActingForFarheap {
  RaisedFlag fenced_{malloc_is_fenced};
  RaisedFlag acting_{acting_for_farheap};
};

namespace fenced_heap {

inline constexpr std::size_t kBytes = std::size_t{32} << 20;
// The end of the range, or zero while there is none.
extern constinit std::atomic<std::uintptr_t> end_address;

inline bool owns(const void* block) {
  // Whoever holds such a block got it after the store, so relaxed is enough.
  return end_address.load(std::memory_order_relaxed) - reinterpret_cast<std::uintptr_t>(block) - 1 < kBytes;
}

// Null when it is full.
void* allocate(std::size_t bytes, std::size_t alignment = alignof(std::max_align_t));
void release(void* block);
std::size_t size_of(const void* block);

}  // namespace fenced_heap

// For a table that the program's threads keep while the pager runs. They may fault on their stacks while
// they hold this heap's lock, so the pager never uses it.
void* allocate_apart(std::size_t bytes);
void release_apart(void* block);

template <typename T>
struct ApartAllocator {
  using value_type = T;

  ApartAllocator() = default;
  template <typename Other>
  explicit ApartAllocator(const ApartAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_apart(count * sizeof(T))); }
  void deallocate(T* block, std::size_t /*count*/) { release_apart(block); }
  bool operator==(const ApartAllocator&) const = default;
};

void resume_own_heaps_in_child();

}  // namespace farheap
