#include <criterion/criterion.h>

#include <algorithm>
#include <list>
#include <memory>
#include <numeric>

#include "core/base/random.h"
#include "core/budget/member.h"
#include "core/budget/shares.h"
#include "core/settings/table.h"

namespace farheap {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kBudget = 400 * kMiB;
constexpr std::uint64_t kNoCeiling = 100 * kGiB;

// Processes whose pagers adopt a limit one turn late, and evict 8M a turn.
struct Job {
  struct Process {
    std::size_t seat;
    BudgetMember member;
    MemoryUse use{.ceiling_bytes = kNoCeiling};
    std::uint64_t heap_bytes = 0;
    bool asleep = false;  // It takes no turn until another rings it.
  };

  Process& start(std::uint64_t heap_bytes) {
    const std::size_t seat = next_seat++;
    return processes.emplace_back(
        Process{seat, {*ledger, seat, kBudget, 0}, {.ceiling_bytes = kNoCeiling}, heap_bytes});
  }

  void kill(const Process& process) {
    ledger->seats[process.seat].held_bytes = 0;
    processes.remove_if([&](const Process& other) { return &other == &process; });
  }

  void turn(Process& process) {
    now += 1ms;
    MemoryUse& use = process.use;
    const std::uint64_t room =
        std::max(use.enforced_limit_bytes, use.local_bytes - std::min(use.local_bytes, 8 * kMiB));
    use.local_bytes = std::min(process.heap_bytes, room);
    use.far_bytes = process.heap_bytes - use.local_bytes;
    use.enforced_limit_bytes = process.member.limit_bytes();
    use.faults += process.asleep ? 0 : 1;
    for (const std::size_t seat : process.member.step(use, now)) rung.push_back(seat);
  }

  void settle() {
    for (int round = 0; round < 200; ++round) {
      for (Process& process : processes) {
        if (std::erase(rung, process.seat) != 0 || !process.asleep || process.member.in_transition())
          turn(process);
      }
    }
  }

  std::uint64_t local_bytes() const {
    std::uint64_t sum = 0;
    for (const Process& process : processes) sum += process.use.local_bytes;
    return sum;
  }

  std::unique_ptr<Ledger> ledger = std::make_unique<Ledger>();
  std::list<Process> processes;
  std::vector<std::size_t> rung;
  std::size_t next_seat = 0;
  Instant now{};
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
      claim = {random.below(kGiB), kMinLocalBytes + random.below(kGiB), 1ms * random.below(20'000)};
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

Test(budget, a_sleeping_process_is_woken_to_yield_to_a_busy_one) {
  Job job;
  Job::Process& idle = job.start(kGiB);
  job.settle();
  cr_assert_eq(idle.use.local_bytes, kBudget);
  idle.asleep = true;
  job.now += 1min;
  const Job::Process& busy = job.start(kGiB);
  job.settle();
  cr_expect_gt(busy.use.local_bytes, kBudget * 3 / 4);
  cr_expect_leq(job.local_bytes(), kBudget);
}

Test(budget, the_share_of_a_killed_process_goes_to_the_others) {
  Job job;
  const Job::Process& survivor = job.start(kGiB);
  const Job::Process& victim = job.start(kGiB);
  job.settle();
  cr_assert_eq(survivor.use.local_bytes, kBudget / 2);
  job.kill(victim);
  job.settle();
  cr_expect_eq(survivor.use.local_bytes, kBudget);
}

Test(budget, a_stopped_process_keeps_what_it_holds_and_blocks_nobody) {
  Job job;
  const Job::Process& stopped = job.start(300 * kMiB);
  job.settle();
  Job::Process& running = job.start(kGiB);
  for (int turn = 0; turn < 100; ++turn) job.turn(running);
  cr_expect_eq(running.use.local_bytes, kBudget - stopped.member.limit_bytes());
}

Test(budget, in_any_order_of_turns_the_job_stays_inside_its_budget) {
  constexpr std::size_t kProcesses = 8;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Random random{seed};
    Job job;
    while (job.processes.size() < kProcesses) job.start(0);
    for (int turn = 0; turn < 1000; ++turn) {
      Job::Process& process = *std::next(job.processes.begin(), static_cast<int>(random.below(kProcesses)));
      if (random.one_in(10)) process.heap_bytes = random.below(200 * kMiB);
      job.turn(process);
      cr_assert_leq(job.local_bytes(), kBudget, "seed %lu, turn %d", seed, turn);
    }
  }
}

}  // namespace farheap
