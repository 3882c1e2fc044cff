#include "core/budget/budget.h"

#include <criterion/criterion.h>

#include <algorithm>
#include <list>
#include <numeric>

#include "core/base/random.h"
#include "core/budget/shares.h"
#include "core/settings/table.h"

namespace farheap {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kBudget = 400 * kMiB;
constexpr std::uint64_t kNoCeiling = 100 * kGiB;
constexpr Duration kPatience = 1s;
constexpr Duration kStep = 1ms;
// What a process can touch, and give back, in a step.
constexpr std::uint64_t kFillBytes = 2 * kMiB;
constexpr std::uint64_t kEvictBytes = kMiB;

struct Process {
  std::uint64_t heap_bytes = 0;
  bool is_idle = false;
  MemoryUse use{.own_limit_bytes = kNoCeiling};
};

// Processes that follow their limits, and grow only into the job's room. It plans when the last plan has run
// out, and when a process waits for room or is over its limit.
struct Job {
  explicit Job(std::uint64_t limit_bytes) : budget(limit_bytes, kPatience) {}

  Process& start(std::uint64_t heap_bytes) {
    plan_at = {};
    return processes.emplace_back(heap_bytes);
  }

  void plan(Instant now, const CapReading& cap) {
    std::vector<MemoryUse> uses;
    for (const Process& process : processes) uses.push_back(process.use);
    allowance = budget.plan(now, {&cap, 1}, uses);
    plan_at = now + allowance.good_for;
  }

  void step(Process& process, std::uint64_t limit_bytes) {
    MemoryUse& use = process.use;
    const std::uint64_t wanted = std::min(process.heap_bytes, use.can_evict ? limit_bytes : kNoCeiling);
    const std::uint64_t before = use.held_bytes;
    if (before > wanted) {
      use.held_bytes -= std::min(before - wanted, kEvictBytes);
    } else if (!process.is_idle) {
      const auto room = static_cast<std::uint64_t>(std::max<std::int64_t>(allowance.free_bytes, 0));
      use.held_bytes += std::min({wanted - before, kFillBytes, room});
    }
    allowance.free_bytes -= static_cast<std::int64_t>(use.held_bytes - before);
    use.far_bytes = use.can_evict ? process.heap_bytes - std::min(process.heap_bytes, use.held_bytes) : 0;
    use.quiet_for = process.is_idle ? use.quiet_for + kStep : Duration{};
    if (allowance.free_bytes <= 0) plan_at = {};
  }

  std::uint64_t held_bytes() const {
    std::uint64_t sum = 0;
    for (const Process& process : processes) sum += process.use.held_bytes;
    return sum;
  }

  Budget budget;
  Allowance allowance;
  Instant plan_at;
  std::list<Process> processes;
};

struct Cgroup {
  explicit Cgroup(std::uint64_t cap) : cap_bytes(cap) {}

  Job& start_job(std::uint64_t limit_bytes = 0) { return jobs.emplace_back(limit_bytes); }

  // Memory that is not paged changes by `other_change_bytes` in each step.
  void run(Duration time, std::int64_t other_change_bytes = 0) {
    for (const Instant end = now + time; now < end; now += kStep) {
      other_bytes += other_change_bytes;
      const CapReading reading{.cap_bytes = cap_bytes, .used_bytes = used_bytes()};
      for (Job& job : jobs) {
        if (now >= job.plan_at) job.plan(now, reading);
        std::size_t index = 0;
        for (Process& process : job.processes) job.step(process, job.allowance.limit_bytes[index++]);
      }
      peak_bytes = std::max(peak_bytes, used_bytes());
    }
  }

  std::uint64_t used_bytes() const {
    std::uint64_t sum = other_bytes;
    for (const Job& job : jobs) sum += job.held_bytes();
    return sum;
  }

  std::uint64_t cap_bytes;
  std::uint64_t other_bytes = 0;
  std::uint64_t peak_bytes = 0;
  std::list<Job> jobs;
  Instant now{1h};
};

}  // namespace

TestSuite(budget, .timeout = 60);

Test(budget, small_needs_are_met_and_large_ones_split_the_rest) {
  const std::vector<Claim> claims = {{20 * kMiB, kNoCeiling}, {kGiB, kNoCeiling}, {2 * kGiB, kNoCeiling}};
  cr_expect(
      (divide_budget(kBudget, claims) == std::vector<std::uint64_t>{20 * kMiB, 190 * kMiB, 190 * kMiB}));
}

Test(budget, shares_respect_the_budget_the_ceilings_and_the_minimum) {
  Random random{1};
  for (int round = 0; round < 2000; ++round) {
    std::vector<Claim> claims(1 + random.below(40));
    for (Claim& claim : claims) {
      claim = {random.below(kGiB), kMinLocalBytes + random.below(kGiB), 1ms * random.below(20'000),
               kMinLocalBytes};
    }
    const std::uint64_t budget = random.below(8 * kGiB);
    const std::vector<std::uint64_t> shares = divide_budget(budget, claims);
    cr_assert_leq(std::reduce(shares.begin(), shares.end()),
                  std::max(budget, claims.size() * kMinLocalBytes));
    for (std::size_t index = 0; index < claims.size(); ++index) {
      cr_assert(shares[index] >= kMinLocalBytes && shares[index] <= claims[index].ceiling_bytes);
    }
  }
}

Test(budget, a_job_uses_nine_tenths_of_its_cap) {
  for (const std::uint64_t cap_bytes : {64 * kMiB, kBudget, 4 * kGiB}) {
    Cgroup cgroup{cap_bytes};
    cgroup.start_job().start(2 * cap_bytes);
    cgroup.run(5s);
    cr_expect_geq(cgroup.used_bytes(), cap_bytes / 10 * 9);
    cr_expect_leq(cgroup.peak_bytes, cap_bytes);
  }
}

Test(budget, a_job_makes_way_for_other_memory_and_takes_the_room_back) {
  constexpr std::int64_t kBytesPerStep = 512 * kKiB;
  Cgroup cgroup{kBudget};
  Job& job = cgroup.start_job();
  job.start(kGiB);
  job.start(kGiB);
  for (int round = 0; round < 3; ++round) {
    cgroup.run(1s);
    cr_expect_geq(job.held_bytes(), kBudget / 10 * 9);
    cgroup.run(600ms, kBytesPerStep);
    cgroup.run(200ms);
    cr_expect_geq(cgroup.used_bytes(), kBudget / 10 * 9);
    cgroup.run(600ms, -kBytesPerStep);
  }
  cr_expect_leq(cgroup.peak_bytes, kBudget);
}

Test(budget, two_jobs_under_one_cap_even_out) {
  Cgroup cgroup{kBudget};
  const Process& first = cgroup.start_job().start(kGiB);
  cgroup.run(1s);
  const Process& second = cgroup.start_job().start(kGiB);
  cgroup.run(10s);
  cr_expect_gt(first.use.held_bytes, kBudget * 2 / 5);
  cr_expect_gt(second.use.held_bytes, kBudget * 2 / 5);
  cr_expect_leq(cgroup.peak_bytes, kBudget);
}

Test(budget, an_idle_process_yields_to_a_busy_one) {
  Cgroup cgroup{kBudget};
  Job& job = cgroup.start_job();
  Process& idle = job.start(kGiB);
  cgroup.run(1s);
  idle.is_idle = true;
  const Process& busy = job.start(kGiB);
  cgroup.run(7s);
  cr_expect_gt(busy.use.held_bytes, kBudget * 3 / 4);
  cr_expect_leq(cgroup.peak_bytes, kBudget);
}

Test(budget, a_hundred_small_processes_share_a_cap) {
  for (const std::uint64_t cap_bytes : {128 * kMiB, 512 * kMiB}) {
    Cgroup cgroup{cap_bytes};
    Job& job = cgroup.start_job();
    while (job.processes.size() < 100) job.start(3 * kMiB);
    cgroup.run(500ms);
    const std::uint64_t fair_bytes = std::min(3 * kMiB, cap_bytes / 10 * 9 / 100);
    for (const Process& process : job.processes) cr_assert_geq(process.use.held_bytes, fair_bytes);
    cr_expect_leq(cgroup.peak_bytes, cap_bytes);
  }
}

Test(budget, the_share_of_a_process_that_ends_goes_to_the_others) {
  Cgroup cgroup{kNoCeiling};
  Job& job = cgroup.start_job(kBudget);
  const Process& survivor = job.start(kGiB);
  job.start(kGiB);
  cgroup.run(1s);
  cr_assert_eq(survivor.use.held_bytes, kBudget / 2);
  job.processes.pop_back();
  job.plan_at = {};
  cgroup.run(1s);
  cr_expect_eq(survivor.use.held_bytes, kBudget);
}

Test(budget, a_process_that_cannot_evict_keeps_what_it_holds_and_blocks_nobody) {
  Cgroup cgroup{kNoCeiling};
  Job& job = cgroup.start_job(kBudget);
  Process& stuck = job.start(300 * kMiB);
  cgroup.run(1s);
  stuck.use.can_evict = false;
  const Process& running = job.start(kGiB);
  cgroup.run(1s);
  cr_expect_gt(running.use.held_bytes, 40 * kMiB);
  cr_expect_leq(job.held_bytes(), kBudget);
}

Test(budget, a_job_stays_inside_its_own_limit_while_its_heaps_change) {
  constexpr std::size_t kProcesses = 8;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Random random{seed};
    Cgroup cgroup{kNoCeiling};
    Job& job = cgroup.start_job(kBudget);
    while (job.processes.size() < kProcesses) job.start(0);
    for (int change = 0; change < 100; ++change) {
      std::next(job.processes.begin(), static_cast<int>(random.below(kProcesses)))->heap_bytes =
          random.below(200 * kMiB);
      job.plan_at = {};
      cgroup.run(10ms);
    }
    cr_assert(cgroup.peak_bytes > kBudget * 9 / 10 && cgroup.peak_bytes <= kBudget, "seed %lu: %lu", seed,
              cgroup.peak_bytes);
  }
}

Test(budget, when_nothing_can_be_evicted_a_job_waits_at_its_cap_but_not_for_ever) {
  Cgroup cgroup{kBudget};
  cgroup.start_job().start(kGiB).use.can_evict = false;
  cgroup.run(kPatience);
  cr_expect(cgroup.peak_bytes > kBudget * 9 / 10 && cgroup.peak_bytes <= kBudget);
  cgroup.run(kPatience);
  cr_expect_gt(cgroup.peak_bytes, kBudget);
}

Test(budget, when_nothing_can_be_evicted_a_jobs_own_limit_yields_at_once) {
  Cgroup cgroup{kNoCeiling};
  Process& process = cgroup.start_job(kBudget).start(500 * kMiB);
  process.use.can_evict = false;
  cgroup.run(kPatience / 2);
  cr_expect_eq(process.use.held_bytes, process.heap_bytes);
}

}  // namespace farheap
