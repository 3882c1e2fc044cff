// Founding, joining, losing and removing members, through the command.
#include <csignal>

#include "tests/pool/expectations.h"
#include "tests/pool/live_pool.h"

namespace farheap::testing {

TestSuite(operating, .timeout = 180);

Test(operating, a_pool_is_founded_once_from_three_distinct_running_nodes) {
  NodeProcess first;
  NodeProcess second;
  NodeProcess third;
  const NodeProcess local{{.listen = "shm"}};
  const std::string two = first.url() + "," + second.url();
  assert_refused(run_farheap({"pool", "status", "--remote", first.url()}), "is in no pool");
  assert_refused(run_farheap({"pool", "init", two}), "three or five");
  const std::string alias = "tcp://localhost" + first.url().substr(first.url().rfind(':'));
  assert_refused(run_farheap({"pool", "init", two + "," + alias}), "the same node");
  assert_refused(run_farheap({"pool", "init", two + "," + local.url()}), "only from its own host");

  succeeded(run_farheap({"pool", "init", two + "," + third.url()}));
  assert_refused(run_farheap({"pool", "init", two + "," + third.url()}), "founded once");
  const Outcome table =
      succeeded(run_farheap({"pool", "status"}, {.environment = {{"FARHEAP_REMOTE", third.url()}}}));
  for (const std::string& part : {first.url(), second.url(), third.url(), std::string{"leader"}}) {
    cr_assert(contains(table.out, part), "%s", table.out.c_str());
  }
}

Test(operating, dead_acceptors_are_replaced_until_no_founder_is_left) {
  LivePool pool;
  for (std::size_t founder = 0; founder < 3; ++founder) {
    const std::size_t spare = founder + 3;
    pool.join(founder);
    pool.kill(founder);
    cr_assert(eventually([&] { return pool.field(founder, "state", spare) == "dead"; }));
    cr_assert(eventually([&] { return pool.field(spare, "role", spare) != "member"; }));
    assert_refused(pool.run({"drain", pool[founder].url()}, spare), "only a running node");
    succeeded(pool.run({"remove", pool[founder].url()}, spare));
    cr_assert(pool.field(founder, "state", spare) == "absent");
  }
  cr_assert(pool.status(3).flag("majority"));
}

Test(operating, a_restarted_node_enters_as_a_new_member_and_only_by_joining) {
  LivePool pool;
  const std::string former_id = pool.field(0, "id", 1);
  pool.kill(0);
  {
    const NodeProcess stranger{{.listen = pool[0].url()}};
    cr_assert(eventually([&] { return pool.field(0, "state", 1) == "dead"; }));
    assert_refused(pool.run({"status"}, 0), "is in no pool");
  }
  pool.join(1, pool[0].url());
  cr_assert(eventually([&] { return pool.field(3, "state", 1) == "active"; }));
  cr_assert(pool.field(3, "id", 1) != former_id);
  cr_assert_eq(pool.status(1).size("members"), 3);
}

Test(operating, a_node_that_joins_under_a_wrong_address_gets_no_vote) {
  LivePool pool;
  succeeded(pool.run({"remove", pool[0].url()}, 2));
  succeeded(pool.run({"remove", pool[1].url()}, 2));
  pool.kill(0);
  const NodeProcess lost{{.arguments = {"--join", pool[2].url(), "--advertise", pool[0].url()}}};
  cr_assert(eventually([&] { return pool.field(0, "state", 2) == "dead"; }));
  succeeded(pool.run({"remove", pool[0].url()}, 2));
}

Test(operating, a_stopped_leader_is_succeeded_and_later_taken_back) {
  LivePool pool;
  pool[0].process().signal(SIGSTOP);
  cr_assert(eventually([&] { return contains(pool[1].process().err(), pool[0].url() + " is dead"); }));
  pool.join(2);
  pool[0].process().signal(SIGCONT);
  cr_assert(eventually(
      [&] { return pool.field(0, "state", 0) == "active" && pool.field(3, "state", 0) == "active"; }));
}

Test(operating, without_a_majority_changes_are_refused_with_the_reason) {
  LivePool pool;
  pool.kill(0);
  pool.kill(1);
  cr_assert_not(pool.status(2).flag("majority"));
  cr_assert(contains(pool.run({"status"}, 2).out, "no majority"));
  assert_refused(pool.run({"remove", pool[0].url()}, 2), "no majority");
  assert_refused(pool.run({"drain", pool[2].url()}, 2), "no majority");
  assert_refused(
      run_farheap({"serve", "--listen", "tcp://127.0.0.1:0", "--capacity", "1G", "--join", pool[2].url()}),
      "no majority");
  pool[2].process().signal(SIGTERM);
  succeeded(pool[2].process().wait());
}

Test(operating, a_drain_can_be_cancelled_and_names_only_members) {
  LivePool pool;
  const NodeProcess stranger;
  assert_refused(pool.run({"drain", stranger.url()}, 0), "is not a member");
  succeeded(pool.run({"drain", pool[0].url()}, 1));
  cr_assert(pool.field(0, "state", 1) == "drained");
  cr_assert(pool.field(0, "role", 1) == "member");
  succeeded(pool.run({"drain", "--cancel", pool[0].url()}, 1));
  cr_assert(eventually([&] { return pool.field(0, "state", 1) == "active"; }));
}

Test(operating, members_leave_on_sigterm_one_by_one_or_all_at_once) {
  LivePool pool;
  pool.join(0);
  pool[0].process().signal(SIGTERM);
  succeeded(pool[0].process().wait());
  cr_assert(pool.field(0, "state", 3) == "absent");
  for (std::size_t index = 1; index < pool.size(); ++index) pool[index].process().signal(SIGTERM);
  for (std::size_t index = 1; index < pool.size(); ++index) succeeded(pool[index].process().wait());
}

Test(operating, changes_need_the_admin_key_and_status_does_not) {
  const TemporaryDirectory directory;
  for (const char* name : {"key", "admin", "other"}) succeeded(run_farheap({"keygen", directory / name}));
  const Arguments client_key{"--key-file", directory / "key"};
  const Arguments both_keys = concat(client_key, {"--admin-key-file", directory / "admin"});
  LivePool pool{{.arguments = both_keys}, both_keys};
  pool.join(0);

  const Arguments drain = concat({"pool", "drain", pool[3].url()}, client_key);
  assert_refused(run_farheap(drain), "--admin-key-file");
  assert_refused(run_farheap(concat(drain, {"--admin-key-file", directory / "other"})), "key");
  assert_refused(run_farheap(concat(
                     {"serve", "--listen", "tcp://127.0.0.1:0", "--capacity", "1G", "--join", pool[0].url()},
                     client_key)),
                 "--admin-key-file");
  const Json status{
      succeeded(run_farheap(concat({"pool", "status", "--json", "--remote", pool[1].url()}, client_key)))
          .out};
  cr_assert(status.flag("majority"));
  cr_assert_eq(status.size("members"), 4);
  succeeded(pool.run({"drain", pool[3].url()}, 0));
}

}  // namespace farheap::testing
