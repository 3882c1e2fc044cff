// For ThreadSanitizer: a session's thread, its channel's thread, the node's several and a caller of the node.
#include <algorithm>
#include <atomic>

#include "tests/transport/rig.h"
#include "transport/host/proc_files.h"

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

// Each client's lanes get a thread of the node, and are closed by another while they move bytes.
bool serves_many_at_once() {
  constexpr std::uint64_t kClients = 6;
  Rig rig{Transport::kTcp};
  rig.node();
  std::atomic<bool> intact{true};
  {
    std::vector<std::jthread> users;
    users.reserve(kClients);
    for (std::uint64_t user = 0; user < kClients; ++user) {
      users.emplace_back([&, user] {
        for (std::uint64_t session = 0; session < 10; ++session) {
          Client client = rig.client();
          const RemoteArea slab = client.slab();
          for (std::uint64_t seed = user << 32; seed < (user << 32) + 10; ++seed) {
            client.fill(slab, seed + 1);
            if (!client.holds(slab, seed + 1)) intact = false;
          }
          client.session->release(slab);
        }
      });
    }
  }
  return intact &&
         std::ranges::count(paths_like("/proc/self/task/*/comm"), "farheap-lanes\n",
                            [](const std::string& path) { return read_proc_file(path).value_or(""); }) > 0;
}

}  // namespace
}  // namespace farheap::testing

int main() {
  using namespace farheap::testing;
  for (const Transport transport : {Transport::kShm, Transport::kTcp, Transport::kFakeRdma}) {
    if (!survives_concurrent_use(transport)) return 1;
  }
  return serves_many_at_once() ? 0 : 1;
}
