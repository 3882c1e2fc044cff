#include "preload/agent/budget/job_budget.h"

#include <algorithm>

namespace farheap {
namespace {

constexpr std::int64_t kNewsBytes = kMiB;
// Less shared memory than this is within the budget's margin.
constexpr std::uint64_t kHarmlessSharedBytes = kMiB;
// For so long, another thread's plan will do.
constexpr Duration kFreshPlan = std::chrono::milliseconds{1};

}  // namespace

bool JobBudget::Plan::must_throttle(std::uint64_t more_shared_bytes) const {
  const std::uint64_t bytes = shared_bytes + more_shared_bytes;
  return bytes > kHarmlessSharedBytes && static_cast<std::int64_t>(bytes) > cap_room_bytes;
}

JobBudget::JobBudget(const Settings& settings, PublishedJob& published)
    : published_(published), caps_(cgroup_caps()), budget_(settings.job_local_bytes, settings.timeout) {
  const MemoryCap host = MemoryCap::of_host();
  std::erase_if(caps_, [&](const MemoryCap& cap) { return cap.bytes() >= host.bytes(); });
  is_tight_ = !caps_.empty() || settings.job_local_bytes != 0;
  caps_.push_back(host);
  most_bytes_ =
      std::min(caps_.front().bytes(), settings.job_local_bytes != 0 ? settings.job_local_bytes : UINT64_MAX);
  for (const MemoryCap& cap : caps_)
    readings_.push_back({.cap_bytes = cap.bytes(), .is_host = cap.is_host()});
}

void JobBudget::add_thread(const Wakeup& wakeup) {
  const std::lock_guard lock{mutex_};
  seats_.push_back({.wakeup = &wakeup});
}

bool JobBudget::has_asked(std::size_t thread) {
  const std::lock_guard lock{mutex_};
  return must_act(seats_[thread]);
}

void JobBudget::plan(std::size_t thread, Instant now, const Claims& claims, Plan& plan) {
  const std::lock_guard lock{mutex_};
  Seat& own = seats_[thread];
  own.claims = claims;
  own.planned_at = now;
  if (claims.have_changed || own.has_taken_latest || now - planned_at_ > kFreshPlan ||
      own.latest.limit_bytes.size() != claims.uses.size())
    plan_for_all(now);
  own.latest.has_news |= plan.has_news;
  plan = own.latest;
  own.limits_in_force = plan.limit_bytes;
  own.is_throttling = plan.must_throttle(0);
  own.has_taken_latest = true;
  own.latest.has_news = false;
  for (const Seat& seat : seats_) {
    if (now - seat.planned_at > kFreshPlan && must_act(seat)) seat.wakeup->signal();
  }
}

// A thread whose processes want more room plans by itself.
bool JobBudget::must_act(const Seat& seat) {
  if (seat.claims.uses.empty()) return false;
  for (std::size_t index = 0; index < seat.claims.uses.size(); ++index) {
    const std::uint64_t limit = seat.latest.limit_bytes[index];
    if (limit < seat.limits_in_force[index] && limit < seat.claims.uses[index].held_bytes) return true;
  }
  return seat.latest.has_news || (seat.latest.must_throttle(0) && !seat.is_throttling);
}

void JobBudget::plan_for_all(Instant now) {
  planned_at_ = now;
  uses_.clear();
  std::uint64_t shared_bytes = 0;
  std::int64_t claimants = 0;
  for (const Seat& seat : seats_) {
    // A thread whose processes fault plans again.
    for (const MemoryUse& use : seat.claims.uses)
      uses_.emplace_back(use).quiet_for += std::max(now - seat.planned_at, Duration{});
    shared_bytes += seat.claims.shared_bytes;
    claimants += seat.claims.uses.empty() ? 0 : 1;
  }
  for (std::size_t index = 0; index < caps_.size(); ++index)
    readings_[index] = caps_[index].read().value_or(readings_[index]);
  const Allowance& allowance = budget_.plan(now, readings_, uses_);
  const CapReading& tightest = readings_.front();
  published_.cap_bytes.set(tightest.is_host ? 0 : tightest.cap_bytes);
  published_.cap_used_bytes.set(tightest.is_host ? 0 : tightest.used_bytes);
  published_.most_local_bytes.set(allowance.most_bytes);

  const bool has_news = note_other_memory();
  claimants = std::max<std::int64_t>(claimants, 1);
  auto limit = allowance.limit_bytes.begin();
  for (Seat& seat : seats_) {
    Plan& plan = seat.latest;
    plan.limit_bytes.assign(limit, limit + std::ssize(seat.claims.uses));
    limit += std::ssize(seat.claims.uses);
    plan.free_pages = allowance.free_bytes / claimants / static_cast<std::int64_t>(kPageBytes);
    plan.tier_growth_bytes = allowance.cap_free_bytes / claimants;
    plan.cap_room_bytes = allowance.cap_room_bytes;
    plan.shared_bytes = shared_bytes;
    plan.good_for = allowance.good_for;
    plan.has_news |= has_news;
    seat.has_taken_latest = false;
  }
}

// True if it has grown.
bool JobBudget::note_other_memory() {
  auto other_bytes = static_cast<std::int64_t>(readings_.front().used_bytes);
  for (const MemoryUse& use : uses_) other_bytes -= static_cast<std::int64_t>(use.held_bytes);
  const bool has_grown = other_bytes >= least_other_bytes_ + kNewsBytes;
  least_other_bytes_ = has_grown ? other_bytes : std::min(least_other_bytes_, other_bytes);
  return has_grown;
}

}  // namespace farheap
