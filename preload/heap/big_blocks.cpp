#include "preload/heap/big_blocks.h"

#include <sys/mman.h>

#include <atomic>
#include <map>

#include "preload/guest/own_heap.h"
#include "preload/guest/raw.h"
#include "preload/runtime/mappings.h"
#include "preload/runtime/runtime.h"

namespace farheap::big_blocks {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{1} << 47;
constexpr unsigned kCountBits = 14;

// How many blocks have each hash of their address, so that most other addresses need no lock. Relaxed is
// enough: a thread can ask about a block only after the call that made it has returned.
constinit std::array<std::atomic<std::uint32_t>, std::size_t{1} << kCountBits> counts{};

std::atomic<std::uint32_t>& count_for(std::uintptr_t address) {
  return counts[address * 0x9e3779b97f4a7c15 >> (64 - kCountBits)];
}

using Sizes = std::map<std::uintptr_t, std::size_t, std::less<>,
                       ApartAllocator<std::pair<const std::uintptr_t, std::size_t>>>;

// The transaction's lock guards it, which also keeps it whole across fork.
Sizes& sizes(const runtime::Transaction& /*held*/) {
  static constinit Sizes* by_address = nullptr;
  if (by_address == nullptr) by_address = new (allocate_apart(sizeof(Sizes))) Sizes;
  return *by_address;
}

void* enter(std::uintptr_t address, std::size_t bytes) {
  sizes(runtime::Transaction{}).emplace(address, bytes);
  count_for(address).fetch_add(1, std::memory_order_relaxed);
  return reinterpret_cast<void*>(address);
}

// Before the mapping goes, since its address may be given to another thread at once.
std::uintptr_t strike(void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  count_for(address).fetch_sub(1, std::memory_order_relaxed);
  sizes(runtime::Transaction{}).erase(address);
  return address;
}

void* out_of_memory() {
  errno = ENOMEM;
  return nullptr;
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
  return enter(start + before, bytes);
}

std::size_t size_if_aligned(const void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  if (address == 0 || count_for(address).load(std::memory_order_relaxed) == 0) return 0;
  const runtime::Transaction transaction;
  const auto found = sizes(transaction).find(address);
  return found != sizes(transaction).end() ? found->second : 0;
}

void* resize(void* block, std::size_t old_bytes, std::size_t bytes) {
  if (bytes > kMaxBytes) return out_of_memory();
  bytes = round_up(bytes, kPageBytes);
  if (bytes == old_bytes) return block;
  const std::uintptr_t address = strike(block);
  const long moved = mappings::remap(address, old_bytes, bytes, MREMAP_MAYMOVE, 0);
  if (!raw::failed(moved)) return enter(moved, bytes);
  enter(address, old_bytes);
  return out_of_memory();
}

void release(void* block, std::size_t bytes) { mappings::unmap(strike(block), bytes); }

}  // namespace farheap::big_blocks
