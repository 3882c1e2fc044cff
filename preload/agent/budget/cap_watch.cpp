#include "preload/agent/budget/cap_watch.h"

#include <algorithm>

namespace farheap {
namespace {

constexpr std::int64_t kNewsBytes = kMiB;

}  // namespace

CapWatch::CapWatch(const Settings& settings)
    : caps_(cgroup_caps()), budget_(settings.job_local_bytes, settings.timeout) {
  const MemoryCap host = MemoryCap::of_host();
  std::erase_if(caps_, [&](const MemoryCap& cap) { return cap.bytes() >= host.bytes(); });
  is_tight_ = !caps_.empty() || settings.job_local_bytes != 0;
  caps_.push_back(host);
  for (const MemoryCap& cap : caps_)
    readings_.push_back({.cap_bytes = cap.bytes(), .is_host = cap.is_host()});
}

const Allowance& CapWatch::plan(Instant now, std::span<const MemoryUse> uses, PublishedJob& published) {
  for (std::size_t index = 0; index < caps_.size(); ++index)
    readings_[index] = caps_[index].read().value_or(readings_[index]);
  const Allowance& allowance = budget_.plan(now, readings_, uses);
  const CapReading& tightest = readings_.front();
  published.cap_bytes.set(tightest.is_host ? 0 : tightest.cap_bytes);
  published.cap_used_bytes.set(tightest.is_host ? 0 : tightest.used_bytes);
  published.most_local_bytes.set(allowance.most_bytes);

  auto other_bytes = static_cast<std::int64_t>(tightest.used_bytes);
  for (const MemoryUse& use : uses) other_bytes -= static_cast<std::int64_t>(use.held_bytes);
  has_news_ |= other_bytes >= least_other_bytes_ + kNewsBytes;
  least_other_bytes_ = has_news_ ? other_bytes : std::min(least_other_bytes_, other_bytes);
  return allowance;
}

}  // namespace farheap
