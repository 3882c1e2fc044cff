// What session.h promises of slabs, breaks and keys, on every transport.
#include <sys/socket.h>

#include <algorithm>
#include <atomic>

#include "tests/transport/every_transport.h"

namespace farheap::testing {
namespace {

void cut_connection(const Client& client) { ::shutdown(client.session->descriptor(), SHUT_RDWR); }

// Answers "later" only when told to, and anything else with the session's rights.
class Oracle final : public NodeExtension {
 public:
  void on_request(RequestId id, std::uint64_t /*session*/, bool from_admin,
                  std::string_view request) override {
    if (request == "later") return postponed.store(id);
    if (request == "fail") return node->reply(id, Status{Error::kBusy, "ask again"});
    node->reply(id, std::string{from_admin ? "admin" : "client"});
  }
  void on_session_end(std::uint64_t /*session*/) override { ++sessions_ended; }

  Node* node = nullptr;
  std::atomic<RequestId> postponed{};
  std::atomic<int> sessions_ended{0};
};

}  // namespace

ON_EVERY_TRANSPORT(capacity_and_quota_bound_what_is_lent) {
  rig.node_options.capacity_bytes = 3 * kMiB;
  rig.node_options.quota_bytes = 2 * kMiB;
  const Client first = rig.client();
  const RemoteArea slab = first.slab(2 * kMiB);
  ASSERT_FAILS(first.session->grant_slab(kMiB, patiently()).status(), Error::kNoRoom, "--quota");
  const Client second = rig.client();
  ASSERT_FAILS(second.session->grant_slab(2 * kMiB, patiently()).status(), Error::kNoRoom, "--capacity");
  ASSERT_FAILS(second.session->grant_slab(kMiB + 1, patiently()).status(), Error::kInvalid,
               to_string(rig.url()));
  first.session->release(slab);
  first.slab();
  second.slab(2 * kMiB);
  const NodeStats stats = must(query_node(rig.url(), {}, patiently()));
  cr_assert(stats.used_bytes == 3 * kMiB && stats.capacity_bytes == 3 * kMiB && stats.clients == 2 &&
            stats.slabs == 2);
}

ON_EVERY_TRANSPORT(a_goodbye_or_a_leaving_client_frees_its_memory_at_once) {
  rig.session_options.hold = std::chrono::hours{1};
  const Client polite = rig.client();
  polite.slab();
  must(polite.session->goodbye(patiently()));
  cr_assert(rig.node().stats().used_bytes == 0);
  {
    const Client leaving = rig.client();
    leaving.session->set_leaving(true);
    leaving.slab();
  }
  cr_assert(rig.comes_to_use(0));
  cr_assert(rig.node().stats().clients == 0);
}

ON_EVERY_TRANSPORT(a_vanished_client_is_held_no_longer_than_the_node_allows) {
  rig.session_options.hold = std::chrono::hours{1};
  rig.node_options.max_hold = std::chrono::milliseconds{20};
  Client client = rig.client();
  client.slab();
  cut_connection(client);
  cr_assert(rig.comes_to_use(0));
  cr_assert(!client.session->take_notice());
  ASSERT_FAILS(client.session->resume(patiently()), Error::kNotFound, "given this client up");
}

ON_EVERY_TRANSPORT(a_resumed_session_keeps_its_slabs_and_settles_its_releases) {
  Client client = rig.client();
  const RemoteArea kept = client.slab();
  const RemoteArea dropped = client.slab();
  client.fill(kept, 1);
  if (rig.transport != Transport::kShm) {
    cut_connection(client);
    ASSERT_FAILS(client.session->query_stats(patiently()).status(), Error::kDisconnected, "lost");
    cr_assert(eventually([&] { return rig.node().stats().held_clients == 1; }));
  }
  client.session->release(dropped);
  client.resume();
  cr_assert(client.holds(kept, 1));
  cr_assert(rig.comes_to_use(kept.bytes));
}

Test(tcp, a_resume_settles_more_slabs_than_one_list_names, .timeout = 120) {
  Rig rig{Transport::kTcp};
  rig.node_options.capacity_bytes = kGiB;
  Client client = rig.client();
  std::vector<RemoteArea> slabs(wire::AreaList::kMaxIds + 2);
  for (RemoteArea& slab : slabs) slab = client.slab(kMinSlabBytes);
  cut_connection(client);
  cr_assert(!client.session->query_stats(patiently()).ok());
  for (const RemoteArea& slab : std::span{slabs}.subspan(1)) client.session->release(slab);
  client.resume();
  cr_assert(rig.comes_to_use(kMinSlabBytes));
}

ON_EVERY_TRANSPORT(a_grant_whose_reply_came_too_late_does_not_leak) {
  Client client = rig.client();
  std::atomic<bool> stalled{false};
  rig.node().post([&] {
    stalled = true;
    stalled.wait(true);
  });
  cr_assert(eventually([&] { return stalled.load(); }));
  ASSERT_FAILS(client.session->grant_slab(kMiB, monotonic_now()).status(), Error::kTimedOut, "in time");
  cr_assert(client.session->broken() &&
            !client.session->resume(deadline_in(std::chrono::milliseconds{5})).ok());
  stalled = false;
  stalled.notify_one();
  cr_assert(rig.comes_to_use(kMiB));
  client.resume();
  cr_assert(rig.comes_to_use(0));
  cr_assert(client.holds(client.slab(), 0));
}

ON_EVERY_NETWORK(a_channel_from_before_a_resume_reaches_nothing) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  must(client.session->resume(patiently()));
  std::ranges::fill(client.buffer, std::byte{1});
  cr_assert(client.execute({.opcode = Opcode::kWrite, .area = slab}, kPageBytes) == Error::kDisconnected);
  client.open_channel();
  cr_assert(client.holds(slab, 0));
}

ON_EVERY_TRANSPORT(a_restarted_node_is_recognised) {
  const Client client = rig.client();
  client.slab();
  rig.stop();
  cr_assert(!client.session->query_stats(patiently()).ok());
  ASSERT_FAILS(client.session->resume(patiently()), Error::kUnreachable, "farheap serve");
  const Client newcomer = rig.client();  // It gets the same session number.
  ASSERT_FAILS(client.session->resume(patiently()), Error::kNotFound, "restarted");
}

ON_EVERY_TRANSPORT(closed_channels_do_not_count_against_the_limit) {
  Client client = rig.client();
  for (std::size_t round = 0; round <= kMaxChannels; ++round) client.open_channel();
  cr_assert(client.holds(client.slab(), 0));
}

ON_EVERY_TRANSPORT(both_sides_must_prove_the_key) {
  const Key key = Key::generate();
  rig.node_options.key = key;
  ASSERT_FAILS(rig.connect().status(), Error::kDenied, "FARHEAP_KEY_FILE");
  rig.session_options.key = Key::generate();
  ASSERT_FAILS(rig.connect().status(), Error::kDenied, "wrong key");
  ASSERT_FAILS(query_node(rig.url(), rig.session_options, patiently()).status(), Error::kDenied, "wrong key");
  rig.session_options.key = must(Key::parse(key.text(), "a copy"));
  Client client = rig.client();
  cr_assert(client.holds(client.slab(), 0));
  rig.stop();
  rig.node_options.key.reset();
  ASSERT_FAILS(rig.connect().status(), Error::kDenied, "has no key");
}

ON_EVERY_TRANSPORT(a_draining_node_says_so_and_lends_no_more) {
  const Client early = rig.client();
  rig.node().set_draining(true);
  const Client late = rig.client();
  for (const Client* client : {&early, &late})
    cr_assert(client->await_notice().kind == Notice::Kind::kDraining);
  ASSERT_FAILS(early.session->grant_slab(kMiB, patiently()).status(), Error::kNoRoom, "drained");
  rig.node().set_draining(false);
  cr_assert(early.await_notice().kind == Notice::Kind::kServing);
  early.slab();
}

ON_EVERY_TRANSPORT(a_slow_reader_gets_the_latest_bulletin) {
  rig.node().set_bulletin("founded");
  const Client client = rig.client();
  cr_assert(client.session->bulletin() == "founded");
  for (char mark = 'a'; mark <= 'z'; ++mark) rig.node().set_bulletin(std::string(kMaxExtensionBytes, mark));
  int notices = 0;
  for (; client.session->bulletin()[0] != 'z'; ++notices)
    cr_assert(client.await_notice().kind == Notice::Kind::kBulletin);
  cr_assert(notices <= 3);
}

ON_EVERY_TRANSPORT(an_extension_answers_now_or_later_and_knows_its_administrators) {
  Oracle oracle;
  rig.extension = &oracle;
  rig.node_options.admin_key = Key::generate();
  rig.node().post([&, node = &rig.node()] { oracle.node = node; });
  const Client client = rig.client();
  cr_assert(must(client.session->ask_extension("who", patiently())) == "client");
  ASSERT_FAILS(client.session->ask_extension("fail", patiently()).status(), Error::kBusy, "ask again");
  std::jthread asker{[&] { cr_assert(must(client.session->ask_extension("later", patiently())) == "now"); }};
  cr_assert(eventually([&] { return oracle.postponed.load() != RequestId{}; }));

  rig.session_options.admin_key = Key::generate();
  ASSERT_FAILS(rig.connect().status(), Error::kDenied, "wrong admin key");
  rig.session_options.admin_key = rig.node_options.admin_key;
  const Client admin = rig.client();
  cr_assert(must(admin.session->ask_extension("who", patiently())) == "admin");
  rig.node().reply(oracle.postponed, std::string{"now"});
  asker.join();
  must(admin.session->goodbye(patiently()));
  cr_assert(oracle.sessions_ended == 1);
  rig.stop();
}

}  // namespace farheap::testing
