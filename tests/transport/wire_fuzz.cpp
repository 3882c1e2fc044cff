// Feeds arbitrary bytes to each reader of the wire, in this process: a node's control connection and lane,
// and a client's. Nothing may crash, and the node must end with nothing lent.
#include <fuzzer/FuzzedDataProvider.h>

#include "transport/channels/tcp/tcp_channel.h"
#include "transport/client/session/client_session.h"
#include "transport/server/node.h"

namespace farheap {
namespace {

constexpr Instant kAtOnce{};

void send_bytes(int socket, const std::string& bytes) {
  ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// Mostly whole frames, so that their bodies get parsed.
void send_frame(wire::FrameStream& stream, FuzzedDataProvider& input) {
  const auto type =
      input.ConsumeIntegralInRange<std::uint8_t>(0, static_cast<std::uint8_t>(wire::Type::kWoken));
  std::string body = input.ConsumeRandomLengthString();
  if (type == 0) return send_bytes(stream.socket(), body);
  stream.queue(wire::Frame{.type = wire::Type{type}, .body = std::move(body)});
  stream.flush();
}

void settle(Node& server) {
  while (server.turn(kAtOnce)) {
  }
}

void fuzz_node(FuzzedDataProvider& input) {
  // With a tcp address alone it has no memory files, and so gives lanes to Unix connections too.
  const auto server =
      std::move(*Node::create({.listen = {{.host = "127.0.0.1", .port = 0}}, .capacity_bytes = kMiB}));
  const auto connect = [&](bool greeted) {
    auto [near, far] = std::move(*socket_pair());
    CHECK(server->adopt_connection(std::move(far)).ok());
    wire::FrameStream stream{std::move(near)};
    if (greeted) stream.queue(wire::Hello{});
    if (greeted) stream.queue(wire::Prove{});
    return stream;
  };
  {
    wire::FrameStream control = connect(true);
    control.queue(wire::Open{});
    control.queue(wire::GrantSlab{.bytes = kMinSlabBytes});
    control.queue(wire::OpenRegion{{.name = "r", .mode = RegionMode::kCreate, .bytes = 100}});
    control.flush();
    settle(*server);
    CHECK(control.fill());
    CHECK(control.next());
    wire::FrameStream lane = connect(true);
    lane.queue(
        wire::AttachLane{.ticket = wire::decode<wire::Opened>(control.next()->body)->ticket, .urgent = true});
    lane.flush();
    wire::FrameStream newcomer = connect(input.ConsumeBool());
    for (settle(*server); input.remaining_bytes() > 0; settle(*server)) {
      switch (input.ConsumeIntegralInRange(0, 3)) {
        case 0: send_frame(control, input); break;
        case 1: send_frame(newcomer, input); break;
        case 2: send_bytes(lane.socket(), input.ConsumeRandomLengthString()); break;
        default: {
          const wire::LaneRequest request{.opcode = Opcode{input.ConsumeIntegralInRange<std::uint8_t>(0, 4)},
                                          .mark = Mark{input.ConsumeIntegralInRange<std::uint8_t>(0, 2)},
                                          .fence = input.ConsumeBool(),
                                          .bytes = input.ConsumeIntegral<std::uint16_t>(),
                                          .area = input.ConsumeIntegralInRange<std::uint64_t>(1, 3),
                                          .offset = input.ConsumeIntegral<std::uint16_t>()};
          send_bytes(lane.socket(), {reinterpret_cast<const char*>(&request), sizeof request});
        }
      }
    }
  }
  settle(*server);
  server->turn(kAtOnce);
  // Only a lasting region may remain.
  const NodeStats stats = server->stats();
  CHECK(stats.connections == 0);
  CHECK(stats.clients == 0);
  CHECK(stats.used_bytes == stats.region_bytes);
}

void fuzz_session(FuzzedDataProvider& input) {
  auto [near, far] = std::move(*socket_pair());
  wire::FrameStream node{std::move(far)};
  if (input.ConsumeBool())
    node.queue(wire::Frame{.body = wire::encode(wire::Opened{.medium = wire::Medium::kFiles})});
  while (input.remaining_bytes() > 0) send_frame(node, input);
  ClientSession session{{.scheme = Scheme::kShm}, {}, {}, Link{std::move(near)}};
  if (!session.open(kAtOnce).ok()) return;
  if (const Result<RemoteArea> slab = session.grant_slab(kMiB, kAtOnce); slab.ok()) session.release(*slab);
  (void)session.resume(kAtOnce);
  while (session.take_notice()) {
  }
}

void fuzz_channel(FuzzedDataProvider& input) {
  auto urgent = std::move(*socket_pair());
  auto bulk = std::move(*socket_pair());
  const auto channel = std::move(*make_tcp_channel(std::move(urgent.first), std::move(bulk.first)));
  // Each buffer is freed as its instruction completes, so a late touch is caught.
  std::array<std::vector<std::byte>, 8> buffers;
  for (std::size_t tag = 0; tag < buffers.size(); ++tag) {
    buffers[tag].resize(8);
    const Segment segment{buffers[tag].data(), 8};
    const Instruction instruction{
        .tag = tag, .opcode = static_cast<Opcode>(tag % 4), .area = {.bytes = 8}, .segments = {&segment, 1}};
    CHECK(channel->post({&instruction, 1}) == 1);
  }
  for (std::size_t next = 0; next < buffers.size();) {
    send_bytes(bulk.second.get(), input.ConsumeRandomLengthString());
    if (input.remaining_bytes() == 0) bulk.second.reset();
    Completion completion;
    if (channel->poll({&completion, 1}) == 0) continue;
    CHECK(completion.tag == next);
    std::vector<std::byte>{}.swap(buffers[next++]);
  }
}

}  // namespace
}  // namespace farheap

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input{data, size};
  input.PickValueInArray({farheap::fuzz_node, farheap::fuzz_session, farheap::fuzz_channel})(input);
  return 0;
}
