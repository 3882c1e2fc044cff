// FARHEAP_REDUNDANCY, with real nodes that are killed, stopped and made to corrupt pages.
#include <criterion/criterion.h>

#include <csignal>

#include "tests/failures/paged_holder.h"
#include "tests/failures/proxy.h"
#include "tests/failures/silence.h"

namespace farheap::testing {
namespace {

void survive_one_kill_after_another(const std::string& transport) {
  Nodes nodes(3, {.listen = transport});
  PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_REDUNDANCY", "2"}});
  holder.order("fill");
  holder.begin_churn();
  const std::size_t first = nodes.by_use().front();
  nodes.kill(first);
  await_rebuild(holder, first);
  assert_silent(holder.process().err());
  nodes.kill(nodes.by_use().front());
  holder.await_fetches(2000);
  holder.order("stop");
  holder.order("check");
  cr_assert(contains(holder.finish().err, "fewer than the 2 copies"));
}

}  // namespace

TestSuite(copies, .timeout = 240);

Test(copies, two_survive_one_kill_after_another_on_tcp) { survive_one_kill_after_another("tcp"); }
Test(copies, two_survive_one_kill_after_another_on_shm) { survive_one_kill_after_another("shm"); }

Test(copies, three_survive_two_kills_at_once) {
  Nodes nodes(5, {});
  PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_REDUNDANCY", "3"}});
  holder.order("fill");
  holder.begin_churn();
  const std::vector<std::size_t> order = nodes.by_use();
  for (const std::size_t victim : {order[0], order[1]}) nodes[victim].process().signal(SIGKILL);
  for (const std::size_t victim : {order[0], order[1]}) await_rebuild(holder, victim);
  holder.order("stop");
  nodes.kill(order[2]);
  nodes.kill(order[3]);
  holder.order("check");
  holder.finish();
}

Test(copies, go_round_a_stopped_node) {
  Nodes nodes(3, {});
  PagedHolder holder(
      {{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_REDUNDANCY", "2"}, {"FARHEAP_TIMEOUT", "1h"}});
  holder.order("fill");
  holder.begin_churn();
  const std::size_t victim = nodes.by_use().front();
  nodes[victim].process().signal(SIGSTOP);
  holder.order("stop");
  holder.order("check");
  holder.order("fill");
  await_rebuild(holder, victim);
  holder.order("check");
  holder.finish();
}

Test(copies, hold_on_both_sides_of_a_fork) {
  Nodes nodes(3, {});
  PagedHolder holder(
      {{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_REDUNDANCY", "2"}, {"FARHEAP_ENCRYPT", "1"}});
  holder.order("fill");
  holder.order("fork");
  nodes.kill(nodes.by_use().front());
  for (const char* order : {"check", "fork", "check", "fill", "leave", "leave"}) holder.order(order);
  cr_assert_eq(holder.finish().reports.size(), 3);
}

Test(copies, stand_in_for_corrupt_ones) {
  Nodes nodes(2, {});
  std::array<Proxy, 2> proxies = {Proxy(nodes[0].url()), Proxy(nodes[1].url())};
  PagedHolder holder(
      {{"FARHEAP_REMOTE", proxies[0].url() + "," + proxies[1].url()}, {"FARHEAP_REDUNDANCY", "2"}});
  // Either node may be the one that reads prefer, so each has its turn.
  for (Proxy& proxy : proxies) {
    proxy.corrupt_writes(2000);
    holder.order("fill");
    proxy.corrupt_writes(0);
    holder.order("check");
    holder.order("fill");
  }
  const PagedOutcome outcome = holder.finish();
  cr_assert_gt(outcome.total("checksum_failures"), 0);
  cr_assert_str_empty(outcome.err.c_str());
}

TestSuite(rdma, .timeout = 600);

// As in a bond's failover. Another address takes its place in the port's table meanwhile.
Test(rdma, a_job_outlives_its_address_going_and_coming) {
  if (rdma_address().empty()) cr_skip_test("needs the guest's RDMA device");
  const NodeProcess node{{.listen = "rdma", .capacity = "64M"}};
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}}, {.heap_mib = 10, .local_mib = 4});
  holder.order("fill");
  holder.begin("check");
  const Outcome flap =
      run({"sh", "-ec", R"(ip address del $0/24 dev rdma0; sleep 1; ip address add 198.51.100.1/24 dev rdma0
      sleep 3; ip address add $0/24 dev rdma0; sleep 1; ip address del 198.51.100.1/24 dev rdma0)",
           rdma_address()});
  cr_assert(flap.status == 0, "%s", flap.describe().c_str());
  holder.await_done();
  holder.order("check");
  cr_expect_gt(holder.stat().count("reconnections"), 0);
  holder.finish();
}

Test(rdma, two_copies_survive_a_kill) {
  if (rdma_address().empty()) cr_skip_test("needs the guest's RDMA device");
  Nodes nodes(3, {.listen = "rdma", .capacity = "64M"});
  PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_REDUNDANCY", "2"}},
                     {.heap_mib = 10, .local_mib = 4});
  holder.order("fill");
  const std::size_t victim = nodes.by_use().front();
  holder.begin("check");
  nodes.kill(victim);
  holder.await_done();
  await_rebuild(holder, victim);
  holder.order("check");
  holder.finish();
}

}  // namespace farheap::testing
