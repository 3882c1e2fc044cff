#include "core/budget/member.h"

#include <algorithm>

#include "core/budget/shares.h"
#include "core/settings/table.h"

namespace farheap {
namespace {

// A pager starts to evict somewhat below its limit, and a heap grows between two steps.
constexpr std::uint64_t kHeadroomDivisor = 8;
constexpr std::uint64_t kMinHeadroomBytes = 2 * kMiB;

// Shares drift all the time. A difference this small is worth nobody's wake-up.
bool clearly_above(std::uint64_t bytes, std::uint64_t mark) { return bytes > mark + mark / 32; }

}  // namespace

BudgetMember::BudgetMember(Ledger& ledger, std::size_t seat, std::uint64_t budget_bytes,
                           std::uint64_t inherited_bytes)
    : ledger_(ledger),
      seat_(ledger.seats.at(seat)),
      budget_bytes_(budget_bytes),
      limit_bytes_(std::max(inherited_bytes, kMinLocalBytes)),
      inherited_bytes_(inherited_bytes) {
  seat_.need_bytes = seat_.ceiling_bytes = limit_bytes_;
  seat_.held_bytes = limit_bytes_;
}

std::vector<std::size_t> BudgetMember::step(const MemoryUse& use, Instant now) {
  if (use.local_bytes != 0) inherited_bytes_ = 0;
  publish(use, now);

  std::vector<std::size_t> seats;
  std::vector<Claim> claims;
  std::size_t own = 0;
  for (const Seat& seat : ledger_.seats) {
    if (&seat == &seat_) {
      own = seats.size();
    } else if (seat.held_bytes == 0) {
      continue;
    }
    seats.push_back(&seat - ledger_.seats.data());
    claims.push_back({seat.need_bytes, seat.ceiling_bytes, now - Instant{Duration{seat.last_fault_ns}}});
  }
  const std::vector<std::uint64_t> shares = divide_budget(budget_bytes_, claims);
  overcrowded_ = claims.size() * kMinLocalBytes > budget_bytes_;
  move_to(shares[own], use);

  const bool is_short = clearly_above(shares[own], limit_bytes_);
  in_transition_ = is_short || clearly_above(seat_.held_bytes, limit_bytes_);
  const bool job_is_over_budget = seat_.held_bytes > free_of_others();
  std::vector<std::size_t> debtors;
  for (std::size_t index = 0; (is_short || job_is_over_budget) && index < seats.size(); ++index) {
    if (index != own && ledger_.seats[seats[index]].held_bytes > shares[index]) {
      debtors.push_back(seats[index]);
    }
  }
  return debtors;
}

void BudgetMember::publish(const MemoryUse& use, Instant now) {
  const std::uint64_t footprint = std::max(use.local_bytes + use.far_bytes, inherited_bytes_);
  seat_.need_bytes = footprint + std::max(footprint / kHeadroomDivisor, kMinHeadroomBytes);
  seat_.ceiling_bytes = use.ceiling_bytes;
  if (use.faults != faults_) seat_.last_fault_ns = now.time_since_epoch().count();
  faults_ = use.faults;
}

void BudgetMember::move_to(std::uint64_t share_bytes, const MemoryUse& use) {
  if (share_bytes <= limit_bytes_) {
    limit_bytes_ = share_bytes;
  } else {
    const std::uint64_t wanted = std::clamp(free_of_others(), limit_bytes_, share_bytes);
    seat_.held_bytes = std::max(wanted, seat_.held_bytes.load());
    // Another process may have taken the same room meanwhile.
    limit_bytes_ = std::clamp(free_of_others(), limit_bytes_, wanted);
  }
  seat_.held_bytes = std::max({limit_bytes_, use.local_bytes, use.enforced_limit_bytes, inherited_bytes_});
}

std::uint64_t BudgetMember::free_of_others() const {
  std::uint64_t left = budget_bytes_;
  for (const Seat& seat : ledger_.seats) {
    if (&seat != &seat_) left -= std::min(left, seat.held_bytes.load());
  }
  return left;
}

}  // namespace farheap
