// Reads the job's caps, as often as the budget needs and no more. For the pager's thread.
#pragma once

#include <span>
#include <vector>

#include "core/budget/budget.h"
#include "core/settings/settings.h"
#include "core/stats/published.h"
#include "transport/host/memory_cap.h"

namespace farheap {

class CapWatch {
 public:
  explicit CapWatch(const Settings& settings);

  // Whether the processes' limits depend on each other, short of the host's running out.
  bool is_tight() const { return is_tight_; }
  const Allowance& plan(Instant now, std::span<const MemoryUse> uses, PublishedJob& published);
  // True once after a plan has found that memory which we do not page has grown.
  bool take_news() { return std::exchange(has_news_, false); }

 private:
  std::vector<MemoryCap> caps_;
  std::vector<CapReading> readings_;
  Budget budget_;
  bool is_tight_;
  std::int64_t least_other_bytes_ = INT64_MAX / 2;
  bool has_news_ = false;
};

}  // namespace farheap
