// Programs that page to a pool while its members come and go.
#include <csignal>
#include <numeric>

#include "tests/pool/expectations.h"
#include "tests/pool/live_pool.h"
#include "transport/client/session/session.h"
#include "transport/os/clock.h"

namespace farheap::testing {
namespace {

// Holds checked data, most of it far, with one copy, and is told of one member only.
class Tenant : public Process {
 public:
  Tenant(const NodeProcess& seed, const char* mode, const char* mebibytes = "64")
      : Process({command_path(), "run", "--local", "16M", "--remote", seed.url(), "--",
                 build_path("tests/pool/tenant"), mebibytes, mode},
                {.keep_input_open = true}) {
    await_line("ready");
  }

  void finish() {
    close_input();
    const Outcome outcome = wait();
    cr_assert(outcome.status == 0 && contains(outcome.out, "right"), "%s", outcome.describe().c_str());
  }
};

// A client that borrows a slab and then heeds no notice.
std::unique_ptr<Session> deaf_client(const NodeProcess& node, std::uint64_t bytes) {
  std::unique_ptr<Session> session =
      std::move(*Session::connect(*parse_node_url(node.url()), {.name = "deaf"}, deadline_in(kPatience)));
  cr_assert(session->grant_slab(bytes, deadline_in(kPatience)).ok());
  return session;
}

std::uint64_t used_bytes(const NodeProcess& node) { return node.stat().count("used_bytes"); }

std::size_t fullest(LivePool& pool) {
  std::size_t best = 0;
  for (std::size_t index = 1; index < pool.size(); ++index) {
    if (used_bytes(pool[index]) > used_bytes(pool[best])) best = index;
  }
  cr_assert_gt(used_bytes(pool[best]), 0);
  return best;
}

void replace_every_node(const NodeOptions& options, const char* mode, const char* mebibytes) {
  LivePool pool{options};
  Tenant tenant{pool[0], mode, mebibytes};
  std::uint64_t drained_bytes = 0;
  for (std::size_t old = 0; old < 3; ++old) {
    drained_bytes += used_bytes(pool[old]);
    cr_assert(contains(succeeded(pool.run({"drain", pool[old].url()}, old + 1)).out, "safe to stop"));
    cr_assert_eq(used_bytes(pool[old]), 0);
    pool.kill(old);
    pool.join(old + 1, old == 1 ? pool[old].url() : "");
  }
  cr_assert_geq(drained_bytes, (std::stoul(mebibytes) - 16) * kMiB);
  tenant.finish();
}

}  // namespace

TestSuite(draining, .timeout = 240);

Test(draining, every_node_is_replaced_under_a_busy_program) { replace_every_node({}, "busy", "64"); }

Test(draining, every_node_is_replaced_under_an_idle_parent_and_child) {
  replace_every_node({}, "forked", "64");
}

Test(draining, sigterm_moves_the_pages_before_the_node_ends) {
  LivePool pool;
  Tenant tenant{pool[0], "busy"};
  const std::size_t leaver = fullest(pool);
  assert_refused(pool.run({"remove", pool[leaver].url()}, 0), "first run `farheap pool drain");
  pool[leaver].process().signal(SIGTERM);
  succeeded(pool[leaver].process().wait());
  cr_assert(pool.field(leaver, "state", (leaver + 1) % 3) == "absent");
  tenant.finish();
}

Test(draining, pages_for_which_the_pool_has_no_room_go_to_disk) {
  LivePool pool{{.capacity = "48M"}};
  Tenant tenant{pool[0], "idle", "128"};
  const std::size_t leaver = fullest(pool);
  pool[leaver].process().signal(SIGTERM);
  succeeded(pool[leaver].process().wait());
  tenant.finish();
}

Test(draining, a_lack_of_room_is_reported_and_waited_out) {
  LivePool pool{{.capacity = "48M"}};
  const std::array clients{deaf_client(pool[0], 40 * kMiB), deaf_client(pool[1], 40 * kMiB),
                           deaf_client(pool[2], 40 * kMiB)};
  assert_refused(pool.run({"drain", pool[1].url()}, 0), "has no room");
  cr_assert(eventually([&] { return pool.field(1, "state", 0) == "active"; }));

  pool[1].process().signal(SIGTERM);
  cr_assert(eventually([&] { return contains(pool[1].process().err(), "still serving"); }));
  pool.join(1);
  cr_assert(clients[1]->goodbye(deadline_in(kPatience)).ok());
  succeeded(pool[1].process().wait());
}

Test(draining, a_client_that_does_not_answer_is_named) {
  LivePool pool;
  const std::unique_ptr<Session> client = deaf_client(pool[1], kMiB);
  const Outcome refusal = pool.run({"drain", pool[1].url(), "--timeout", "500ms"}, 0);
  assert_refused(refusal, "do not answer");
  assert_refused(refusal, "deaf");
  cr_assert(contains(refusal.out, "held by 1 client"), "%s", refusal.describe().c_str());
}

Test(draining, paging_goes_on_without_a_majority) {
  LivePool pool;
  pool.kill(0);
  cr_assert(eventually([&] { return pool.field(0, "state", 2) == "dead"; }));
  pool.kill(1);
  Tenant tenant{pool[2], "busy"};
  cr_assert_geq(used_bytes(pool[2]), 48 * kMiB);
  tenant.finish();
}

TestSuite(scale, .timeout = 400);

Test(scale, sixty_four_clients_spread_within_a_fifth_of_even_over_thirty_two_nodes) {
  LivePool pool{{.capacity = "256M"}};
  while (pool.size() < 32) pool.join(pool.size() - 1);
  std::vector<std::unique_ptr<Tenant>> tenants;
  while (tenants.size() < 64) tenants.push_back(std::make_unique<Tenant>(pool[0], "idle", "48"));

  std::vector<std::uint64_t> loads;
  while (loads.size() < pool.size()) loads.push_back(used_bytes(pool[loads.size()]));
  const std::uint64_t even = std::accumulate(loads.begin(), loads.end(), std::uint64_t{0}) / loads.size();
  const auto [least, most] = std::ranges::minmax(loads);
  cr_log_info("nodes hold %lu to %lu MiB; even is %lu MiB", least / kMiB, most / kMiB, even / kMiB);
  cr_assert_geq(even, 64 * kMiB);
  cr_assert(least >= even - even / 5 && most <= even + even / 5, "%lu to %lu, about %lu", least, most, even);
  for (const auto& tenant : tenants) tenant->finish();
}

TestSuite(rdma, .timeout = 400);

Test(rdma, every_node_is_replaced_under_a_program) {
  if (rdma_address().empty()) cr_skip_test("needs the Soft-RoCE device of tests/lab/in-guest");
  replace_every_node(
      {.listen = "rdma://" + rdma_address() + ":0", .capacity = "128M", .arguments = {"--insecure"}}, "idle",
      "28");
}

}  // namespace farheap::testing
