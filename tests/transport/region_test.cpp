// Named regions, and waiting on their words, on every transport.
#include <cstring>

#include "tests/transport/every_transport.h"

namespace farheap::testing {
namespace {

RegionRequest to_create(const std::string& name, std::uint64_t bytes = kPageBytes) {
  return {.name = name, .mode = RegionMode::kCreate, .bytes = bytes};
}

Status try_open(const Client& client, const RegionRequest& request) {
  return client.session->open_region(request, patiently()).status();
}

}  // namespace

ON_EVERY_TRANSPORT(sessions_share_a_region_by_name) {
  Client first = rig.client();
  Client second = rig.client();
  ASSERT_FAILS(try_open(second, {.name = "table"}), Error::kNotFound, "'table'");
  first.fill(first.region(to_create("table", 5000)), 1, 5000);
  ASSERT_FAILS(try_open(second, to_create("table")), Error::kExists, "'table'");
  const OpenedRegion found = must(second.session->open_region(
      {.name = "table", .mode = RegionMode::kOpenOrCreate, .bytes = 8}, patiently()));
  cr_assert(!found.created && found.area.bytes == 5000);
  cr_assert(second.holds(found.area, 1, 5000));
}

ON_EVERY_TRANSPORT(bad_requests_for_regions_are_refused) {
  rig.node_options.quota_bytes = kMiB;
  const Client client = rig.client();
  ASSERT_FAILS(try_open(client, to_create("")), Error::kInvalid, "name");
  ASSERT_FAILS(try_open(client, to_create(std::string(kMiB, 'x'))), Error::kInvalid, "name");
  ASSERT_FAILS(try_open(client, to_create("empty", 0)), Error::kInvalid, "size");
  ASSERT_FAILS(try_open(client, to_create("vast", ~std::uint64_t{0})), Error::kNoRoom, "quota");
  client.region(to_create("all", kMiB));
  ASSERT_FAILS(client.session->grant_slab(kMinSlabBytes, patiently()).status(), Error::kNoRoom, "quota");
  cr_assert(rig.node().stats().region_bytes == kMiB);
}

ON_EVERY_TRANSPORT(a_region_lives_as_long_as_was_asked) {
  Client client = rig.client();
  const RemoteArea passing = client.region(to_create("passing"));
  const RemoteArea again = client.region({.name = "passing"});
  client.session->release(passing);
  cr_assert(client.holds(again, 0));
  client.session->release(again);
  ASSERT_FAILS(try_open(client, {.name = "passing"}), Error::kNotFound, "no region");

  RegionRequest lasting = to_create("lasting");
  lasting.lifetime = RegionLifetime::kUntilRemoved;
  client.fill(client.region(lasting), 1);
  must(client.session->goodbye(patiently()));
  Client later = rig.client();
  const RemoteArea found = later.region({.name = "lasting"});
  must(later.session->remove_region("lasting", patiently()));
  ASSERT_FAILS(later.session->remove_region("lasting", patiently()), Error::kNotFound, "no region");
  cr_assert(later.holds(found, 1));
  later.session->release(found);
  cr_assert(rig.comes_to_use(0));
}

ON_EVERY_TRANSPORT(a_region_takes_atomics_by_one_route) {
  Client client = rig.client();
  RegionRequest request = to_create("theirs");
  request.atomics = rig.is_rdma() ? AtomicRoute::kCpu : AtomicRoute::kNic;
  RemoteArea region = client.region(request);
  cr_assert(client.execute({.opcode = Opcode::kFetchAdd, .area = region, .operand = 1}, 8) ==
            Error::kUnsupported);
  region.takes_atomics = true;
  cr_assert(client.execute({.opcode = Opcode::kFetchAdd, .area = region, .operand = 1}, 8) != Error::kNone);
  client.resume();
  cr_assert(client.word(region, 0) == 0);
}

ON_EVERY_TRANSPORT(only_an_administrator_writes_the_nodes_own_regions) {
  rig.node_options.admin_key = Key::generate();
  const std::span<std::byte> log = must(rig.node().create_region("pool/log", kPageBytes, rig.own_atomics()));
  cr_assert(rig.node().stats().used_bytes == 0);
  Client client = rig.client();
  ASSERT_FAILS(try_open(client, {.name = "pool/log"}), Error::kDenied, "admin key");
  ASSERT_FAILS(try_open(client, to_create("pool/mine")), Error::kDenied, "node's own");
  ASSERT_FAILS(client.session->remove_region("pool/log", patiently()), Error::kDenied, "node's own");
  const RemoteArea readable = client.region({.name = "pool/log", .read_only = true});

  rig.session_options.admin_key = rig.node_options.admin_key;
  Client admin = rig.client();
  admin.fill(admin.region({.name = "pool/log"}), 1);
  cr_assert(client.holds(readable, 1));
  RemoteArea forged = readable;
  forged.writable = true;
  client.buffer[0] = ~client.buffer[0];
  cr_assert(client.execute({.opcode = Opcode::kWrite, .area = forged}, 8) == Error::kDenied);
  cr_assert(std::memcmp(log.data(), pattern(1, kPageBytes).data(), kPageBytes) == 0);
}

Test(shm, memory_does_not_turn_to_zeros_when_the_node_stops, .timeout = 120) {
  Rig rig{Transport::kShm};
  Client client = rig.client();
  std::vector<RemoteArea> areas;
  for (int index = 0; index < 100; ++index) {
    areas.push_back(index % 2 == 0 ? client.slab(kMinSlabBytes)
                                   : client.region(to_create(std::to_string(index))));
    client.fill(areas.back(), 1);
  }
  rig.stop();
  for (const RemoteArea& area : areas) cr_assert(client.holds(area, 1));
}

ON_EVERY_TRANSPORT(a_watcher_is_woken_once_its_word_has_changed) {
  const Client waiter = rig.client();
  Client notifier = rig.client();
  RegionRequest request = to_create("flags");
  request.atomics = rig.own_atomics();
  const RemoteArea watched = waiter.region(request);
  const RemoteArea changed = notifier.region({.name = "flags"});
  ASSERT_FAILS(waiter.session->watch(watched, 4, 0, 1), Error::kInvalid, "aligned");
  must(waiter.session->watch(watched, 0, 0, 1));
  must(waiter.session->watch(watched, 8, 0, 2));
  must(waiter.session->watch(watched, 8, 0, 3));
  waiter.session->unwatch(2);
  must(waiter.session->query_stats(patiently()));
  cr_assert(!waiter.session->take_notice());

  cr_assert(notifier.execute({.opcode = Opcode::kFetchAdd, .area = changed, .offset = 8, .operand = 7}, 8) ==
            Error::kNone);
  if (rig.transport != Transport::kTcp) must(notifier.session->wake(changed));
  const Notice notice = waiter.await_notice();
  cr_assert(notice.kind == Notice::Kind::kWoken && notice.tag == 3 && notice.value == 7);
  must(waiter.session->watch(watched, 8, 0, 4));  // Already different, so no wake-up is lost.
  cr_assert(waiter.await_notice().tag == 4);

  must(waiter.session->watch(watched, 8, 0, 5));
  waiter.session->unwatch(5);  // Too late to stop the node, whose notice must not fire the next watch.
  must(waiter.session->watch(watched, 8, 7, 5));
  must(waiter.session->query_stats(patiently()));
  cr_assert(!waiter.session->take_notice());
}

}  // namespace farheap::testing
