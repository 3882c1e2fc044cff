#include "preload/heap/big_blocks.h"

#include <sys/mman.h>

#include <array>
#include <atomic>

#include "core/base/log.h"
#include "preload/base/raw.h"
#include "preload/interpose/mappings.h"

namespace farheap::big_blocks {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{1} << 47;

// No block is smaller than a granule, so at most one starts in each. Its entry is its size plus the page of
// the granule at which it starts. Relaxed is enough: a thread can ask about a block only after the call that
// made it has returned.
constexpr std::size_t kGranuleBytes = kLeastGrownBytes;
constexpr std::size_t kFanOut = 8192;
static_assert(kFanOut * kFanOut * kGranuleBytes == kMaxBytes);
using Leaf = std::array<std::atomic<std::uint64_t>, kFanOut>;
constinit std::array<std::atomic<Leaf*>, kFanOut> leaves{};

std::atomic<std::uint64_t>* entry_for(std::uintptr_t address, bool grow) {
  std::atomic<Leaf*>& slot = leaves[address / kGranuleBytes / kFanOut % kFanOut];
  Leaf* leaf = slot.load(std::memory_order_relaxed);
  if (leaf == nullptr && grow) {
    const long fresh =
        raw::call(SYS_mmap, 0, sizeof(Leaf), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (raw::failed(fresh)) return nullptr;
    if (!slot.compare_exchange_strong(leaf, reinterpret_cast<Leaf*>(fresh)))
      raw::call(SYS_munmap, fresh, sizeof(Leaf));
    leaf = slot.load(std::memory_order_relaxed);
  }
  return leaf != nullptr ? &(*leaf)[address / kGranuleBytes % kFanOut] : nullptr;
}

std::uint64_t page_in_granule(std::uintptr_t address) { return address % kGranuleBytes / kPageBytes; }

void* out_of_memory() {
  errno = ENOMEM;
  return nullptr;
}

// Null if there is no memory even for the entry.
void* enter(std::uintptr_t address, std::size_t bytes) {
  std::atomic<std::uint64_t>* const entry = entry_for(address, true);
  if (entry == nullptr) return nullptr;
  entry->store(bytes + page_in_granule(address), std::memory_order_relaxed);
  return reinterpret_cast<void*>(address);
}

// Before the mapping goes, since its address may be given to another thread at once.
std::uintptr_t strike(void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  entry_for(address, false)->store(0, std::memory_order_relaxed);
  return address;
}

}  // namespace

void* allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > kMaxBytes || alignment > kMaxBytes) return out_of_memory();
  bytes = round_up(bytes, kPageBytes);
  const std::size_t slack = std::max(alignment, kPageBytes) - kPageBytes;
  const long start =
      mappings::map(0, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (raw::failed(start)) return out_of_memory();
  const std::size_t before = round_up(start, slack + kPageBytes) - start;
  if (before > 0) mappings::unmap(start, before);
  if (slack > before) mappings::unmap(start + before + bytes, slack - before);
  if (void* block = enter(start + before, bytes)) return block;
  mappings::unmap(start + before, bytes);
  return out_of_memory();
}

std::size_t size_if_aligned(const void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  const std::atomic<std::uint64_t>* const entry = entry_for(address, false);
  const std::uint64_t value = entry != nullptr ? entry->load(std::memory_order_relaxed) : 0;
  return value % kPageBytes == page_in_granule(address) ? round_down(value, kPageBytes) : 0;
}

void* resize(void* block, std::size_t old_bytes, std::size_t bytes) {
  if (bytes > kMaxBytes) return out_of_memory();
  bytes = round_up(bytes, kPageBytes);
  if (bytes == old_bytes) return block;
  const std::uintptr_t address = strike(block);
  const long moved = mappings::remap(address, old_bytes, bytes, MREMAP_MAYMOVE, 0);
  void* const resized = raw::failed(moved) ? enter(address, old_bytes) : enter(moved, bytes);
  if (resized == nullptr) fatal("out of memory; raise `ulimit -v`");
  return raw::failed(moved) ? out_of_memory() : resized;
}

void release(void* block, std::size_t bytes) { mappings::unmap(strike(block), bytes); }

}  // namespace farheap::big_blocks
