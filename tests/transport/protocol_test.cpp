// A tcp node of the test's own, spoken to frame by frame: bad input, limits and late messages.
#include <poll.h>

#include <algorithm>

#include "tests/transport/every_transport.h"
#include "transport/client/session/handshake.h"
#include "transport/wire/lane_frames.h"

namespace farheap::testing {
namespace {

SocketAddress address_of(Rig& rig) { return must(resolve(rig.url())).front(); }
Descriptor plain_socket(Rig& rig) { return must(connect_to(address_of(rig), patiently())); }
Link greeted(Rig& rig) { return must(reach(address_of(rig), rig.session_options, patiently())); }

template <typename T>
std::string bytes_of_value(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

void send_bytes(const Descriptor& socket, std::string_view bytes) {
  cr_assert(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
}

std::string read_to_end(const Descriptor& socket) {
  std::string all;
  for (std::array<char, 4096> bytes{};;) {
    cr_assert(wait_for(socket.get(), POLLIN, patiently()), "the node kept the connection open");
    const ssize_t count = ::recv(socket.get(), bytes.data(), bytes.size(), 0);
    if (count <= 0) return all;
    all.append(bytes.data(), count);
  }
}

// A session with one slab and one bulk lane.
struct RawClient {
  explicit RawClient(Rig& rig) : control(greeted(rig)) {
    ticket = must(control.call(wire::Open{.hold_ms = 600'000}, patiently())).ticket;
    slab = must(control.call(wire::GrantSlab{.bytes = kMiB}, patiently())).id;
    lane = attach(rig);
  }
  Descriptor attach(Rig& rig) const {
    Link link = greeted(rig);
    must(link.call(wire::AttachLane{.ticket = ticket}, patiently()));
    return link.stream().take_socket();
  }

  Link control;
  wire::Ticket ticket;
  std::uint64_t slab = 0;
  Descriptor lane;
};

void assert_serves_others(Rig& rig) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  client.fill(slab, 1);
  cr_assert(client.holds(slab, 1));
}

// Announces nothing of its own accord.
class MarksOnly final : public NotifyPolicy {
 public:
  bool on_completion(Mark mark, Instant /*now*/) override { return mark != Mark::kNone; }
  Instant deadline() const override { return kNever; }
  void on_announced(Instant /*now*/) override {}
};

}  // namespace

TestSuite(protocol, .timeout = 120);

Test(protocol, a_version_mismatch_names_both_versions) {
  Rig rig{Transport::kTcp};
  Link link{plain_socket(rig)};
  ASSERT_FAILS(link.call(wire::Hello{.preamble = {.version = 77}}, patiently()).status(), Error::kVersion,
               "version 2 (farheap " FARHEAP_VERSION ") and this client version 77");
}

Test(protocol, a_malformed_frame_costs_only_its_sender) {
  Rig rig{Transport::kTcp};
  const std::string too_long =
      bytes_of_value(wire::FrameHeader{.body_bytes = kMaxFrameBytes + 1, .type = wire::Type::kHello});
  const std::string too_early = bytes_of_value(wire::FrameHeader{.type = wire::Type::kQueryStats});
  for (const std::string& bytes : {std::string{"GET / HTTP/1.1\r\n\r\n"}, too_long, too_early}) {
    const Descriptor socket = plain_socket(rig);
    send_bytes(socket, bytes);
    read_to_end(socket);
  }
  ASSERT_FAILS(greeted(rig).call(wire::GrantSlab{.bytes = kMiB}, patiently()).status(), Error::kMalformed,
               "request");

  const RawClient client{rig};
  send_bytes(client.lane,
             bytes_of_value(wire::LaneRequest{.bytes = kMaxInstructionBytes + 1, .area = client.slab}));
  cr_assert(read_to_end(client.lane) ==
            bytes_of_value(wire::LaneReply{.number = 1, .error = Error::kMalformed}));
  cr_assert(rig.node().stats().refusals == 5);
  assert_serves_others(rig);
}

Test(protocol, a_silent_connection_is_closed_when_its_handshake_is_overdue) {
  Rig rig{Transport::kTcp};
  rig.node_options.handshake_timeout = std::chrono::milliseconds{10};
  cr_assert(contains(read_to_end(plain_socket(rig)), "took too long"));
}

Test(protocol, a_connection_past_the_limit_is_told_so) {
  Rig rig{Transport::kTcp};
  rig.node_options.max_connections = 3;
  const Client client = rig.client();
  ASSERT_FAILS(rig.connect().status(), Error::kBusy, "--max-connections");
  must(client.session->goodbye(patiently()));
  cr_assert(eventually([&] { return rig.node().stats().connections == 0; }));
  assert_serves_others(rig);
}

Test(protocol, the_nodes_own_proof_does_not_pass_for_a_clients) {
  Rig rig{Transport::kTcp};
  rig.node_options.key = Key::generate();
  Link link{plain_socket(rig)};
  link.prepend(wire::Prove{.proof = must(link.call(wire::Hello{}, patiently())).proof});
  ASSERT_FAILS(link.call(wire::Open{}, patiently()).status(), Error::kDenied, "refused the key");
}

Test(protocol, a_session_is_not_given_to_a_wrong_or_stale_ticket) {
  Rig rig{Transport::kTcp};
  RawClient client{rig};
  wire::Ticket wrong = client.ticket;
  wrong.secret[1] ^= 1;
  ASSERT_FAILS(greeted(rig).call(wire::AttachLane{.ticket = wrong}, patiently()).status(), Error::kDenied,
               "another");
  ++wrong.epoch;
  ASSERT_FAILS(greeted(rig).call(wire::Resume{.ticket = wrong}, patiently()).status(), Error::kDenied,
               "another");

  wire::Ticket newer = client.ticket;
  newer.epoch += 2;
  Link resumed = greeted(rig);
  must(resumed.call(wire::Resume{.ticket = newer}, patiently()));
  ++client.ticket.epoch;
  cr_assert(!greeted(rig).call(wire::Resume{.ticket = client.ticket}, patiently()).ok());
  cr_assert(!greeted(rig).call(wire::AttachLane{.ticket = client.ticket}, patiently()).ok());
  must(resumed.call(wire::QueryStats{}, patiently()));
}

Test(protocol, the_rest_of_a_write_from_before_a_resume_never_lands) {
  Rig rig{Transport::kTcp};
  RawClient client{rig};
  const wire::LaneRequest write{.opcode = Opcode::kWrite, .bytes = 2 * kPageBytes, .area = client.slab};
  send_bytes(client.lane, bytes_of_value(write) + std::string(kPageBytes, 'x'));
  cr_assert(eventually([&] { return rig.node().stats().instructions == 1; }));
  ++client.ticket.epoch;
  Link resumed = greeted(rig);
  must(resumed.call(wire::Resume{.ticket = client.ticket}, patiently()));
  send_bytes(client.lane, std::string(kPageBytes, 'y'));
  cr_assert(read_to_end(client.lane).empty());

  const Descriptor lane = client.attach(rig);
  send_bytes(lane, bytes_of_value(wire::LaneRequest{
                       .mark = Mark::kBarrier, .bytes = 8, .area = client.slab, .offset = kPageBytes - 4}));
  ::shutdown(lane.get(), SHUT_WR);
  cr_assert(read_to_end(lane) ==
            bytes_of_value(wire::LaneReply{.number = 1}) + "xxxx" + std::string(4, '\0'));
}

Test(protocol, a_client_that_stops_reading_is_no_longer_read_and_starves_nobody) {
  Rig rig{Transport::kTcp};
  const RawClient deaf{rig};
  std::string reads;
  for (int count = 0; count < 1000; ++count) {
    reads += bytes_of_value(wire::LaneRequest{.mark = Mark::kBarrier, .bytes = kMiB, .area = deaf.slab});
  }
  send_bytes(deaf.lane, reads);
  assert_serves_others(rig);
  cr_assert(rig.node().stats().instructions < 2 * kMaxInFlight);
}

Test(protocol, an_urgent_read_overtakes_bulk_bytes) {
  Rig rig{Transport::kTcp};
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  const Segment large = client.segment(kPageBytes, kMiB - kPageBytes);
  const Segment small = client.segment(0, kPageBytes);
  const std::vector<Instruction> bulk(64, {.mark = Mark::kBarrier, .area = slab, .segments = {&large, 1}});
  const Instruction urgent{.tag = 1, .mark = Mark::kUrgent, .area = slab, .segments = {&small, 1}};
  cr_assert(client.channel->post(bulk) == bulk.size() && client.channel->post({&urgent, 1}) == 1);
  // Nothing has been received, so most of the bulk bytes have not even left the node.
  cr_assert(eventually([&] { return rig.node().stats().instructions == bulk.size() + 1; }));
  cr_assert(client.await(1).front().tag == 1);
}

Test(protocol, a_promotion_brings_a_held_completion) {
  for (const Transport transport : {Transport::kTcp, Transport::kFakeRdma}) {
    Rig rig{transport};
    rig.node_options.notify_policy =
        rig.session_options.notify_policy = [] { return std::make_unique<MarksOnly>(); };
    Client client = rig.client();
    const Segment page = client.segment(0, kPageBytes);
    const Instruction prefetch{.tag = 7, .area = client.slab(), .segments = {&page, 1}};
    cr_assert(client.channel->post({&prefetch, 1}) == 1);
    cr_assert(eventually([&] { return rig.is_rdma() || rig.node().stats().instructions == 1; }));
    Completion completion;
    cr_assert(client.channel->poll({&completion, 1}) == 0);
    client.channel->promote(7);
    cr_assert(eventually([&] { return client.channel->poll({&completion, 1}) == 1; }));
    cr_assert(completion.tag == 7 && completion.error == Error::kNone);
  }
}

Test(protocol, an_idle_channel_notices_that_its_node_has_gone) {
  Rig rig{Transport::kTcp};
  const Client client = rig.client();
  rig.stop();
  while (!client.channel->broken()) {
    cr_assert(client.channel->arm() && wait_for(client.channel->descriptor(), POLLIN, patiently()));
    client.channel->poll({});
  }
  cr_assert(!wait_for(client.channel->descriptor(), POLLIN, monotonic_now()));
}

}  // namespace farheap::testing
