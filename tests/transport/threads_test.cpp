// For ThreadSanitizer: a session's thread, its channel's thread, the node's two and a caller of the node.
#include <atomic>

#include "tests/transport/rig.h"

namespace farheap::testing {
namespace {

constexpr int kRounds = 300;

bool survives_concurrent_use(Transport transport) {
  Rig rig{transport};
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  std::atomic<bool> intact{true};
  {
    const std::jthread data{[&] {
      for (std::uint64_t seed = 1; seed <= kRounds; ++seed) {
        client.fill(slab, seed);
        if (!client.holds(slab, seed)) intact = false;
      }
    }};
    const std::jthread observer{[&node = rig.node()] {
      for (int round = 0; round < kRounds; ++round) {
        node.set_bulletin(std::to_string(node.stats().used_bytes));
        node.post([&node] { node.clients(); });
      }
    }};
    for (int round = 0; round < kRounds; ++round) {
      client.session->release(client.slab());
      client.session->take_notice();
    }
  }
  return intact && rig.comes_to_use(slab.bytes);
}

}  // namespace
}  // namespace farheap::testing

int main() {
  using namespace farheap::testing;
  for (const Transport transport : {Transport::kShm, Transport::kTcp, Transport::kFakeRdma}) {
    if (!survives_concurrent_use(transport)) return 1;
  }
  return 0;
}
