#include "core/stats/advice.h"

#include <criterion/criterion.h>

namespace farheap {
namespace {

constexpr std::uint64_t kSecondNs = 1'000'000'000;

struct Watched {
  std::optional<std::string> run(unsigned seconds, unsigned stalled_percent, std::uint64_t fetches_a_second) {
    std::optional<std::string> warning;
    for (; seconds > 0 && !warning; --seconds) {
      snapshot.elapsed_ns += kSecondNs;
      snapshot.stall_ns += kSecondNs / 100 * stalled_percent;
      snapshot.pages_fetched += fetches_a_second;
      warning = watch.observe(snapshot);
    }
    return warning;
  }

  Snapshot snapshot{
      .pid = 7, .command = "job", .local_limit_bytes = 100 * kMiB, .footprint_peak_bytes = kGiB};
  ThrashWatch watch;
};

bool warns_of_unmanaged(std::uint64_t unmanaged_bytes, std::uint64_t paged_bytes, std::uint64_t limit_bytes) {
  return advise_on_unmanaged({.local_limit_bytes = limit_bytes, .footprint_peak_bytes = paged_bytes},
                             {.other_bytes = unmanaged_bytes})
      .has_value();
}

}  // namespace

TestSuite(advice, .timeout = 30);

Test(advice, sustained_waiting_for_pages_brings_a_warning_with_the_command_to_run) {
  Watched process;
  cr_assert_not(process.run(4, 80, 10'000).has_value());
  const std::optional<std::string> warning = process.run(1, 80, 10'000);
  cr_assert(warning.has_value());
  cr_expect_neq(warning->find("farheap limit 7 "), std::string::npos, "%s", warning->c_str());
}

Test(advice, bursts_light_paging_and_outages_are_not_thrashing) {
  Watched process;
  for (int burst = 0; burst < 5; ++burst) {
    cr_expect_not(process.run(4, 90, 10'000).has_value());
    cr_expect_not(process.run(1, 10, 10'000).has_value());
  }
  cr_expect_not(process.run(60, 30, 10'000).has_value());
  cr_expect_not(process.run(60, 100, 0).has_value());
}

Test(advice, in_a_job_the_remedy_is_the_jobs_budget) {
  Watched process;
  process.snapshot.job_limit_bytes = 200 * kMiB;
  cr_expect_neq(process.run(5, 80, 10'000).value_or("").find("FARHEAP_JOB_LOCAL"), std::string::npos);
}

Test(advice, unmanaged_memory_matters_when_it_is_most_and_large_beside_the_limit) {
  cr_expect(warns_of_unmanaged(200 * kMiB, 50 * kMiB, 64 * kMiB));
  cr_expect_not(warns_of_unmanaged(200 * kMiB, 300 * kMiB, 64 * kMiB));
  cr_expect_not(warns_of_unmanaged(200 * kMiB, 50 * kMiB, 8 * kGiB));
  cr_expect_not(warns_of_unmanaged(20 * kMiB, kMiB, 8 * kMiB));
}

Test(advice, the_remedy_never_leads_past_a_cap) {
  for (const std::uint64_t job_limit_bytes : {std::uint64_t{0}, 200 * kMiB}) {
    for (const std::uint64_t most_bytes : {100 * kMiB, 110 * kMiB, 4 * kGiB}) {
      Watched process;
      process.snapshot.job_limit_bytes = job_limit_bytes;
      process.snapshot.most_local_bytes = most_bytes;
      process.snapshot.cap_bytes = most_bytes + 28 * kMiB;
      const std::string warning = process.run(5, 80, 10'000).value_or("");
      const bool has_room = most_bytes > kGiB;
      cr_expect_eq(warning.find("raise FARHEAP_") != std::string::npos, has_room, "%s", warning.c_str());
      cr_expect_eq(warning.find("a larger cap") != std::string::npos, !has_room, "%s", warning.c_str());
    }
  }
}

Test(advice, the_largest_kind_of_unpageable_memory_is_named) {
  const auto says = [](const Unpageable& memory, const char* words) {
    return advise_on_unmanaged({.local_limit_bytes = 64 * kMiB}, memory).value_or("").find(words) !=
           std::string::npos;
  };
  cr_expect(says({200 * kMiB, kMiB, kMiB}, "200M is shared memory"));
  cr_expect(says({kMiB, 200 * kMiB, kMiB}, "200M is locked or pinned memory"));
  cr_expect(says({kMiB, kMiB, 200 * kMiB}, "200M is changed pages of files"));
}

Test(advice, unpageable_memory_that_fills_half_a_cap_matters_however_much_is_paged) {
  const Snapshot snapshot{
      .local_limit_bytes = 64 * kMiB, .cap_bytes = 256 * kMiB, .footprint_peak_bytes = kGiB};
  const std::string warning = advise_on_unmanaged(snapshot, {.shared_bytes = 150 * kMiB}).value_or("");
  cr_expect_neq(warning.find("under a cap of 256M"), std::string::npos, "%s", warning.c_str());
  cr_expect_not(advise_on_unmanaged(snapshot, {.shared_bytes = 100 * kMiB}).has_value());
}

}  // namespace farheap
