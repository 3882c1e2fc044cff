#include "preload/guest/own_space.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "preload/guest/raw.h"
#include "preload/guest/sync.h"

namespace farheap::own_space {
namespace {

// The zone lies this far below the library, whose random address it thus shares.
constexpr std::uintptr_t kZoneDistance = std::uintptr_t{16} << 40;
constexpr std::uintptr_t kZoneBytes = std::uintptr_t{1} << 40;

constexpr std::size_t kLeastReserveBytes = 4 * kMiB;
constexpr std::size_t kMappedBytesPerReserved = 128;

constinit std::atomic<std::uintptr_t> hinted_bytes{0};

constinit Lock reserve_lock;
constinit std::byte* reserve = nullptr;
constinit std::size_t reserve_bytes = 0;
constinit std::size_t provided_for_bytes = 0;

}  // namespace

std::uintptr_t hint(std::size_t bytes) {
  const std::uintptr_t library = round_down(reinterpret_cast<std::uintptr_t>(&hinted_bytes), kPageBytes);
  if (library < 2 * kZoneDistance) return 0;
  const std::uintptr_t offset =
      hinted_bytes.fetch_add(round_up(bytes, kPageBytes), std::memory_order_relaxed);
  return library - kZoneDistance + offset % kZoneBytes;
}

std::byte* map(std::size_t bytes, int protection, int flags) {
  const long start =
      raw::call(SYS_mmap, hint(bytes), bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return raw::failed(start) ? nullptr : reinterpret_cast<std::byte*>(start);
}

void keep_reserve() {
  rlimit limit{};
  raw::call(SYS_getrlimit, RLIMIT_AS, &limit);
  const std::size_t mappable =
      limit.rlim_cur == RLIM_INFINITY ? 0 : std::min<std::size_t>(limit.rlim_cur, kZoneBytes);
  const std::size_t wanted = round_up(kLeastReserveBytes + mappable / kMappedBytesPerReserved, kPageBytes);
  const std::scoped_lock guard{reserve_lock};
  if (wanted <= provided_for_bytes) return;
  std::byte* larger = map(wanted, PROT_NONE, MAP_NORESERVE);
  if (larger == nullptr) return;
  if (reserve_bytes > 0) raw::call(SYS_munmap, reserve, reserve_bytes);
  reserve = larger;
  provided_for_bytes = reserve_bytes = wanted;
}

std::byte* take_from_reserve(std::size_t bytes) {
  const std::scoped_lock guard{reserve_lock};
  if (bytes > reserve_bytes || raw::call(SYS_mprotect, reserve, bytes, PROT_READ | PROT_WRITE) != 0)
    return nullptr;
  reserve_bytes -= bytes;
  return std::exchange(reserve, reserve + bytes);
}

}  // namespace farheap::own_space
