// A real program whose pages compress.
#include <criterion/criterion.h>

#include "tests/failures/paged_holder.h"

namespace farheap::testing {
namespace {

PagedOutcome run_holder(const NodeProcess& node, const char* compress) {
  PagedHolder holder{{{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_COMPRESS", compress}},
                     {.heap_mib = 64, .local_mib = 40, .compresses = true}};
  for (const char* order : {"fill", "check", "check"}) holder.order(order);
  return holder.finish();
}

}  // namespace

TestSuite(tier, .timeout = 120);

Test(tier, stays_inside_the_limit_and_spares_the_node) {
  const NodeProcess node;
  const PagedOutcome plain = run_holder(node, "0");
  const PagedOutcome compressed = run_holder(node, "1");
  cr_expect_eq(plain.total("pages_compressed") + plain.total("tier_peak_bytes"), 0);
  cr_expect_gt(compressed.total("tier_hits"), 1024);
  cr_expect_gt(compressed.total("tier_peak_bytes"), 8 * kMiB);
  cr_expect_leq(compressed.total("local_peak_bytes"), 41 * kMiB, "%lu", compressed.total("local_peak_bytes"));
  cr_expect(kept_to_its_limit(compressed));
  for (const char* bytes : {"remote_peak_bytes", "wire_written_bytes"})
    cr_expect_lt(compressed.total(bytes), plain.total(bytes) * 3 / 4, "%s", bytes);
}

Test(tier, steps_aside_on_shm) {
  const NodeProcess node{{.listen = "shm"}};
  cr_expect_eq(run_holder(node, "auto").total("pages_compressed"), 0);
}

Test(tier, makes_way_for_the_tables_of_a_heap_many_times_the_limit) {
  const NodeProcess node{{.listen = "shm"}};
  PagedHolder holder{{{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_COMPRESS", "1"}, {"FARHEAP_JOB_LOCAL", "8M"}},
                     {.heap_mib = 320, .local_mib = 8, .compresses = true}};
  for (const char* order : {"fill", "check"}) holder.order(order);
  const PagedOutcome outcome = holder.finish();
  cr_expect_gt(outcome.total("pages_compressed"), 8192);
  cr_expect_leq(outcome.total("local_peak_bytes"), 16 * kMiB);
}

Test(tier, is_emptied_by_a_recall) {
  const NodeProcess node;
  PagedHolder holder{{{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_COMPRESS", "1"}},
                     {.heap_mib = 64, .local_mib = 16, .compresses = true}};
  holder.order("fill");
  cr_assert_gt(holder.stat().count("tier_bytes"), 4 * kMiB);
  cr_assert_eq(run_farheap({"recall", std::to_string(holder.process().pid())}).status, 0);
  cr_expect_lt(holder.stat().count("tier_bytes"), kMiB);
  holder.order("check");
  holder.finish();
}

Test(tier, is_shared_across_fork) {
  const NodeProcess node;
  PagedHolder holder{{{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_COMPRESS", "1"}},
                     {.heap_mib = 64, .compresses = true}};
  holder.order("fill");
  const std::uint64_t compressed = holder.stat().count("pages_compressed");
  cr_assert_gt(compressed, 8192);
  holder.order("bare-fork");
  cr_expect_lt(holder.stat().count("pages_compressed"), compressed + 2048);
  for (const char* order : {"fork", "check", "leave", "check"}) holder.order(order);
  holder.finish();
}

}  // namespace farheap::testing
