// On Soft-RoCE: in a program that defines malloc, no verbs object comes from it, and rdma still works.
#include <atomic>
#include <cstring>

#include "tests/transport/forked.h"
#include "transport/channels/rdma/device.h"

namespace {

constexpr std::size_t kAlignment = 64;
constexpr int kSkipped = 77;

alignas(kAlignment) std::array<std::byte, 32 * farheap::kMiB> heap;
std::atomic<std::size_t> heap_used{0};

bool is_in_heap(const void* pointer) { return pointer >= heap.data() && pointer < heap.data() + heap.size(); }

}  // namespace

extern "C" {
void* malloc(std::size_t bytes) noexcept {
  return &heap.at(heap_used.fetch_add(farheap::round_up(bytes + 1, kAlignment)));
}
void* calloc(std::size_t count, std::size_t bytes) noexcept {
  return &heap.at(heap_used.fetch_add(farheap::round_up(count * bytes + 1, kAlignment)));
}
void* realloc(void* old, std::size_t bytes) noexcept {
  return old == nullptr ? malloc(bytes) : std::memmove(malloc(bytes), old, bytes);
}
void free(void* /*pointer*/) noexcept {}
}

int main() {
  using namespace farheap;
  using namespace farheap::testing;
  if (rdma_address().empty()) return kSkipped;
  const NodeProcess node{{.listen = "rdma"}};
  const auto round_trip = [&] {
    Client client{must(connect_to(node))};
    const RemoteArea slab = client.slab();
    client.fill(slab, 1);
    verify(client.holds(slab, 1), "the slab holds its bytes");
    const Status unmapped =
        client.channel->register_buffer({reinterpret_cast<std::byte*>(kPageBytes), kPageBytes}).status();
    verify(contains(unmapped.message(), "Bad address"), "errno comes from the library's own libc");
  };
  round_trip();
  const auto device =
      must(Device::open(must(load_verbs(nullptr)), must(resolve({.host = rdma_address()})).front()));
  verify(is_in_heap(device.get()) && !is_in_heap(device->context()), "libibverbs allocates elsewhere");
  verify(succeeds(start_child([&] { std::jthread{round_trip}; })),
         "it works on a new thread of a fork child");
  return 0;
}
