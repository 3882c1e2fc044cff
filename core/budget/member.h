// One process's part in keeping a job inside its budget. There is no coordinator: each member works out
// every share from the ledger, gives up its own excess at once, and grows only into what no other holds.
// One thread calls a member.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/units.h"
#include "core/budget/ledger.h"

namespace farheap {

struct MemoryUse {
  std::uint64_t local_bytes = 0;
  std::uint64_t far_bytes = 0;
  std::uint64_t enforced_limit_bytes = 0;  // The pager adopts a new limit a moment after it is set.
  std::uint64_t ceiling_bytes = 0;         // The process's own limit.
  std::uint64_t faults = 0;
};

class BudgetMember {
 public:
  // The caller alone has `seat`. A fork child starts out with its parent's pages, as `inherited_bytes`.
  BudgetMember(Ledger& ledger, std::size_t seat, std::uint64_t budget_bytes, std::uint64_t inherited_bytes);

  // Returns the seats that hold what is due to this one. Their processes may be asleep, or dead.
  std::vector<std::size_t> step(const MemoryUse& use, Instant now);

  std::uint64_t limit_bytes() const { return limit_bytes_; }

  // Whether it is waiting, for its share to be freed or for its own pager to get down to it.
  bool in_transition() const { return in_transition_; }

  // Whether the job has so many processes that their least limits add up to more than the budget.
  bool overcrowded() const { return overcrowded_; }

 private:
  void publish(const MemoryUse& use, Instant now);
  void move_to(std::uint64_t share_bytes, const MemoryUse& use);
  std::uint64_t free_of_others() const;

  Ledger& ledger_;
  Seat& seat_;
  std::uint64_t budget_bytes_;
  std::uint64_t limit_bytes_;
  std::uint64_t inherited_bytes_;  // Stands in for the pager's counters until it has set them.
  std::uint64_t faults_ = ~std::uint64_t{0};
  bool in_transition_ = false;
  bool overcrowded_ = false;
};

}  // namespace farheap
