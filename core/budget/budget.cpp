#include "core/budget/budget.h"

#include <algorithm>

#include "core/budget/shares.h"
#include "core/settings/table.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

// A pager starts to evict somewhat below its limit, and a heap grows between two plans.
constexpr std::uint64_t kHeadroomDivisor = 4;
constexpr std::uint64_t kMinHeadroomBytes = 2 * kMiB;
// With less, a process would do nothing but wait.
constexpr std::uint64_t kFloorUnderCapBytes = 512 * kKiB;
// Others that fill the host, unlike a cap, take a job down only to this share of it.
constexpr std::int64_t kHostFloorDivisor = 16;
// About as fast as a thread can touch new memory.
constexpr std::int64_t kFillBytesPerNanosecond = 2;
constexpr Duration kShortestPlan = milliseconds{2};
constexpr Duration kLongestPlan = std::chrono::seconds{10};

constexpr Duration kCacheStep = milliseconds{20};
constexpr Duration kCacheDecayStep = milliseconds{1000};
constexpr std::uint64_t kThrashingFaultsPerStep = 4;

// What is kept free for memory that grows without asking: the kernel's, and all that is not paged.
std::int64_t margin_of(const CapReading& cap) {
  return static_cast<std::int64_t>(std::clamp(cap.cap_bytes / 20, 5 * kMiB, kGiB));
}

}  // namespace

void Budget::CacheRoom::follow(Instant now, const CapReading& cap) {
  if (now - changed_at < kCacheStep) return;
  const std::uint64_t faults = cap.major_faults - std::min(cap.major_faults, major_faults);
  const bool is_full = cap.used_bytes + cap.cache_bytes > cap.cap_bytes - cap.cap_bytes / 16;
  major_faults = cap.major_faults;
  if (is_full && faults >= kThrashingFaultsPerStep) {
    bytes = std::min(bytes + cap.cap_bytes / 64, cap.cap_bytes / 3);
    changed_at = now;
  } else if (now - changed_at >= kCacheDecayStep) {
    bytes -= std::min(bytes, cap.cap_bytes / 256);
    changed_at = now;
  }
}

const Allowance& Budget::plan(Instant now, std::span<const CapReading> caps,
                              std::span<const MemoryUse> uses) {
  std::int64_t held = 0;
  for (const MemoryUse& use : uses) held += static_cast<std::int64_t>(use.held_bytes);
  std::int64_t room = kMaxSizeBytes;
  std::int64_t free = kMaxSizeBytes;
  allowance_.good_for = kLongestPlan;
  cache_rooms_.resize(caps.size());
  for (std::size_t index = 0; index < caps.size(); ++index) {
    const CapReading& cap = caps[index];
    const auto size = static_cast<std::int64_t>(cap.cap_bytes);
    const std::int64_t margin = margin_of(cap);
    std::int64_t slack = size - static_cast<std::int64_t>(cap.used_bytes);
    if (cap.is_host) slack = std::max(slack, size / kHostFloorDivisor - held + margin);
    cache_rooms_[index].follow(now, cap);
    // The larger a job, the lower it aims. So jobs under one cap even out without a word between them.
    const auto share = static_cast<double>(std::min(held, size)) / static_cast<double>(size);
    const std::int64_t below_aim =
        slack - static_cast<std::int64_t>(static_cast<double>(margin) * (0.75 + share / 4));
    room = std::min(room, below_aim - static_cast<std::int64_t>(cache_rooms_[index].bytes));
    // Other jobs may be looking at the same room.
    free = std::min(free, std::min(below_aim, margin / 8 + below_aim / 4) + margin / 4);
    allowance_.good_for =
        std::clamp(Duration{slack / kFillBytesPerNanosecond}, kShortestPlan, allowance_.good_for);
  }

  allowance_.cap_free_bytes = free;
  allowance_.cap_room_bytes = room;
  allowance_.most_bytes = std::max<std::int64_t>(held + room, kMinLocalBytes);
  allowance_.limit_bytes.resize(uses.size());
  std::ranges::transform(uses, allowance_.limit_bytes.begin(), &MemoryUse::own_limit_bytes);
  divide(std::max<std::int64_t>(held + room, 0), kFloorUnderCapBytes, uses);
  if (job_limit_bytes_ != 0) divide(job_limit_bytes_, kMinLocalBytes, uses);

  const bool is_stuck = free < static_cast<std::int64_t>(kMiB) && !can_shed(uses);
  stuck_since_ = is_stuck ? std::min(stuck_since_, now) : kNever;
  allowance_.free_bytes =
      is_stuck && now - stuck_since_ >= patience_ ? static_cast<std::int64_t>(kMiB) : free;
  if (job_limit_bytes_ != 0) {
    // This limit yields at once.
    const std::int64_t left = static_cast<std::int64_t>(job_limit_bytes_) - held;
    allowance_.free_bytes =
        std::min(allowance_.free_bytes, can_shed(uses) ? left : std::max<std::int64_t>(left, kMiB));
    // Shares follow the heaps, and a process that had outgrown its own would evict while there was room.
    allowance_.good_for =
        std::clamp(Duration{left / kFillBytesPerNanosecond}, kShortestPlan, allowance_.good_for);
  }
  return allowance_;
}

// Lowers each limit to the process's share of `budget_bytes`.
void Budget::divide(std::uint64_t budget_bytes, std::uint64_t floor_bytes, std::span<const MemoryUse> uses) {
  std::vector<Claim> claims(uses.size());
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const MemoryUse& use = uses[index];
    const std::uint64_t footprint = use.held_bytes + use.far_bytes;
    claims[index] = {.need_bytes = footprint + std::max(footprint / kHeadroomDivisor, kMinHeadroomBytes),
                     .ceiling_bytes = allowance_.limit_bytes[index],
                     .quiet_for = use.quiet_for,
                     .floor_bytes = use.can_evict ? floor_bytes : use.held_bytes + floor_bytes};
  }
  const std::vector<std::uint64_t> shares = divide_budget(budget_bytes, claims);
  std::ranges::transform(shares, allowance_.limit_bytes, allowance_.limit_bytes.begin(),
                         [](std::uint64_t share, std::uint64_t limit) { return std::min(share, limit); });
}

// Whether waiting will bring room: some process is about to give memory back.
bool Budget::can_shed(std::span<const MemoryUse> uses) const {
  for (std::size_t index = 0; index < uses.size(); ++index) {
    if (uses[index].can_evict && uses[index].held_bytes > allowance_.limit_bytes[index]) return true;
  }
  return false;
}

}  // namespace farheap
