// SIGTERM to a node outside a pool.
#include "tests/transport/every_transport.h"
#include "tests/transport/forked.h"
#include "transport/server/drain_report.h"

namespace farheap::testing {
namespace {

void terminate(NodeProcess& node, const Client& client) {
  node.process().signal(SIGTERM);
  cr_assert(client.await_notice().kind == Notice::Kind::kDraining);
}

void assert_ends_saying(NodeProcess& node, const char* words) {
  const Outcome outcome = node.process().wait();
  cr_assert(outcome.status == 0 && contains(outcome.err, words), "%s", outcome.describe().c_str());
}

}  // namespace

TestSuite(termination, .timeout = 120);

Test(termination, a_node_serves_until_its_last_slab_has_left) {
  for (const char* scheme : {"shm", "tcp"}) {
    NodeProcess node{{.listen = scheme}};
    const Client idle{must(connect_to(node))};
    Client client{must(connect_to(node, {.name = "sorter"}))};
    const RemoteArea slab = client.slab();
    client.fill(slab, 1);
    terminate(node, client);
    ASSERT_FAILS(client.session->grant_slab(kMiB, patiently()).status(), Error::kNoRoom, "drained");
    cr_assert(client.holds(slab, 1));
    client.session->release(slab);
    assert_ends_saying(node, "or end: sorter at ");
    cr_assert_not(contains(node.process().err(), "are lost"));
  }
}

Test(termination, a_client_that_is_cut_off_can_come_back_for_its_pages) {
  NodeProcess node;
  Client client{must(connect_to(node, {.hold = std::chrono::hours{1}}))};
  const RemoteArea slab = client.slab();
  client.fill(slab, 1);
  ::shutdown(client.session->descriptor(), SHUT_RDWR);
  cr_assert(eventually([&] { return stats_of(node).held_clients == 1; }));
  node.process().signal(SIGTERM);
  cr_assert(eventually([&] { return stats_of(node).draining; }));
  client.resume();
  cr_assert(client.await_notice().kind == Notice::Kind::kDraining && client.holds(slab, 1));
  client.session->release(slab);
  assert_ends_saying(node, "disconnected");
}

Test(termination, a_client_that_never_comes_back_is_waited_for_only_until_its_hold_ends) {
  NodeProcess node{{.arguments = {"--max-hold", "10ms"}}};
  {
    const Client client{must(connect_to(node))};
    client.slab();
    terminate(node, client);
  }
  assert_ends_saying(node, "has not come back");
}

Test(termination, a_second_signal_stops_at_once_and_says_what_is_lost) {
  for (const int second : {SIGTERM, SIGINT}) {
    std::signal(SIGINT, SIG_DFL);  // The node would keep ignoring it.
    NodeProcess node;
    const Client client{must(connect_to(node))};
    client.slab();
    terminate(node, client);
    node.process().signal(second);
    assert_ends_saying(node, "1M in slabs");
  }
}

Test(termination, the_report_names_the_largest_holders_and_does_not_repeat_itself) {
  std::vector<ClientInfo> clients;
  for (std::uint64_t size = 0; size <= DrainReport::kMaxNamed + 2; ++size)
    clients.push_back({.name = "job", .address = "here", .slab_bytes = size * kMiB, .connected = true});
  DrainReport report;
  const std::string first = report.next_line(Instant{}, clients).value_or("");
  cr_assert(contains(first, ": job at here (6M), ") && first.ends_with("(3M) and 2 more"), "%s",
            first.c_str());
  cr_assert(report.due() == Instant{} + DrainReport::kInterval);
  cr_assert_not(report.next_line(report.due(), clients).has_value());
  clients.pop_back();
  cr_assert(report.next_line(report.due(), clients).has_value());
}

}  // namespace farheap::testing
