// How a job's budget of local memory is divided among its processes. Any thread.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/units.h"

namespace farheap {

struct Claim {
  std::uint64_t need_bytes = 0;     // With this much, the process would evict nothing.
  std::uint64_t ceiling_bytes = 0;  // Its own limit.
  Duration quiet_for{};             // Since its last fault.
  std::uint64_t floor_bytes = 0;
};

// One share for each claim. Needs that fit are met; the others split what is left, and a process that is
// faulting gets up to eight times what a quiet one does. Half of any surplus is handed out as room to
// grow, and half is kept for newcomers. The sum is within the budget, unless that would leave a process
// with less than its floor.
std::vector<std::uint64_t> divide_budget(std::uint64_t budget_bytes, std::span<const Claim> claims);

}  // namespace farheap
