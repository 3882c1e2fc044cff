// What only rdma has to get right, on the strict fake, and that the fake does object.
#include <sys/wait.h>

#include <algorithm>

#include "tests/transport/every_transport.h"
#include "tests/transport/fake_verbs.h"
#include "transport/channels/rdma/queue_pairs.h"

namespace farheap::testing {

TestSuite(verbs, .timeout = 120);

Test(verbs, a_write_delayed_past_a_resume_never_lands) {
  Rig rig{Transport::kFakeRdma};
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  std::ranges::fill(client.buffer, std::byte{1});
  const Segment page = client.segment(0, kPageBytes);
  const Instruction write{
      .opcode = Opcode::kWrite, .mark = Mark::kBarrier, .area = slab, .segments = {&page, 1}};
  hold_fake_wire(true);
  cr_assert(client.channel->post({&write, 1}) == 1);
  must(client.session->resume(patiently()));
  hold_fake_wire(false);
  cr_assert(client.await(1).front().error == Error::kDisconnected);
  client.open_channel();
  cr_assert(client.holds(slab, 0));
}

Test(verbs, segments_must_lie_in_registered_buffers) {
  Rig rig{Transport::kFakeRdma};
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  const auto read_into = [&](const Segment& segment) {
    const Instruction read{.area = slab, .segments = {&segment, 1}};
    return client.run({&read, 1}).front().error;
  };
  cr_assert(read_into({client.buffer.data(), 8}) == Error::kInvalid);
  cr_assert(read_into(client.segment(Client::kBufferBytes - 4, 8)) == Error::kInvalid);
  cr_assert(read_into(client.segment(0, 0)) == Error::kNone);
  client.channel->unregister_buffer(client.key);
  cr_assert(read_into(client.segment(0, 8)) == Error::kInvalid);
  std::vector<std::byte> too_much(9 * kMiB);
  ASSERT_FAILS(client.channel->register_buffer(too_much).status(), Error::kNoRoom, "ulimit -l");
  cr_assert(take_fake_violations().empty());
}

Test(verbs, a_fork_child_never_touches_an_inherited_queue_pair) {
  Rig rig{Transport::kFakeRdma};
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  rig.stop();  // The child must not inherit a lock that the node's thread holds.
  const pid_t child = ::fork();
  if (child == 0) {
    const bool refused =
        client.channel->broken() && client.execute({.area = slab}, 8) == Error::kDisconnected;
    client.channel.reset();
    ::_exit(refused && take_fake_violations().empty() ? 0 : 1);
  }
  int status = -1;
  cr_assert(::waitpid(child, &status, 0) == child && status == 0);
}

Test(verbs, an_rdma_url_for_a_tcp_node_is_explained) {
  Rig rig{Transport::kTcp};
  NodeUrl url = rig.url();
  url.scheme = Scheme::kRdma;
  ASSERT_FAILS(Session::connect(url, {}, patiently()).status(), Error::kUnsupported, "use tcp://");
}

Test(verbs, an_address_that_no_device_has_is_explained) {
  const SocketAddress elsewhere = must(resolve({.host = "198.51.100.1"})).front();
  ASSERT_FAILS(Device::open(*fake_verbs(), {elsewhere}).status(), Error::kUnsupported, "198.51.100.1");
}

Test(verbs, the_port_is_chosen_by_address_link_layer_and_name) {
  add_fake_infiniband();
  const auto chosen = [](const char* host, RdmaSettings settings, bool is_ipoib = false) {
    PortWish wish{must(resolve({.host = host})).front(), std::move(settings)};
    if (is_ipoib) wish.guid = kFakeGuid;
    const auto device = Device::open(*fake_verbs(), wish);
    return device.ok() ? std::string{(*device)->context()->device->name} : "none";
  };
  cr_expect(chosen("192.0.2.7", {}) == "roce0");
  cr_expect(chosen("198.51.100.1", {}) == "ib0");
  cr_expect(chosen("198.51.100.1", {}, true) == "ib1");
  cr_expect(chosen("192.0.2.7", {.device = "ib1", .port = 1}) == "ib1");
  cr_expect(chosen("198.51.100.1", {.device = "roce1"}) == "roce1");
  cr_expect(chosen("192.0.2.7", {.device = "ib1", .port = 2}) == "none");
  cr_expect(chosen("192.0.2.7", {.device = "irdma0"}) == "none");
}

Test(verbs, partition_service_level_and_traffic_class_follow_the_settings) {
  ::setenv("FARHEAP_RDMA_PKEY", "0x2", 1);
  ::setenv("FARHEAP_RDMA_SERVICE_LEVEL", "5", 1);
  ::setenv("FARHEAP_RDMA_TRAFFIC_CLASS", "106", 1);
  Rig rig{Transport::kFakeRdma};
  const Client client = rig.client();
  const ibv_qp_attr path = last_fake_path();
  cr_expect(path.pkey_index == 2 && path.ah_attr.sl == 5 && path.ah_attr.grh.traffic_class == 106);
  ::setenv("FARHEAP_RDMA_PKEY", "0x8003", 1);
  ASSERT_FAILS(client.session->open_channel(patiently()).status(), Error::kUnsupported, "partition 0x8003");
}

Test(verbs, a_session_resumes_after_its_address_has_moved) {
  Rig rig{Transport::kFakeRdma};
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  move_fake_address();
  client.channel.reset();
  must(client.session->resume(patiently()));
  client.open_channel();
  cr_assert(client.holds(slab, 0) && take_fake_violations().empty());
}

Test(verbs, the_fake_objects_to_a_send_queue_that_is_never_signalled) {
  const auto device = must(Device::open(*fake_verbs(), {must(resolve({.host = "127.0.0.1"})).front()}));
  const Owned<ibv_pd> domain = must(device->create_domain());
  const Owned<ibv_cq> completions = must(device->create_completion_queue(4, nullptr));
  const QueuePairs::Shape shape{
      .completion_queues = {completions.get(), completions.get()}, .depth = 4, .answers = true};
  QueuePairs near = must(QueuePairs::create(*device, *domain, shape));
  QueuePairs far = must(QueuePairs::create(*device, *domain, shape));
  must(near.connect(far.endpoint()));
  must(far.connect(near.endpoint()));
  ibv_send_wr write{.opcode = IBV_WR_RDMA_WRITE};
  ibv_send_wr* rejected = nullptr;
  for (int count = 0; count < 4; ++count) cr_assert(ibv_post_send(near.queue(0), &write, &rejected) == 0);
  cr_assert(ibv_post_send(near.queue(0), &write, &rejected) == ENOMEM);
  cr_assert(take_fake_violations() == std::vector<std::string>{"the send queue overflowed"});
}

}  // namespace farheap::testing
