// Forwards loopback connections to a tcp node, and holds back each byte on its way there for a fixed time.
// Like a longer cable, it limits neither the bandwidth nor the requests in flight.
//
// usage: delay-proxy URL MICROSECONDS      prints `listening URL` for its own address
#include <poll.h>
#include <sys/prctl.h>

#include <cstdio>
#include <deque>
#include <memory>
#include <thread>

#include "tools/bench/setup.h"
#include "transport/os/clock.h"
#include "transport/os/socket.h"

namespace farheap::bench {
namespace {

constexpr std::size_t kChunkBytes = 256 * kKiB;
constexpr Duration kConnectPatience = std::chrono::seconds{5};

using SharedSocket = std::shared_ptr<Descriptor>;

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (!would_block() || !wait_for(socket, POLLOUT, kNever)) {
      return false;
    }
  }
  return true;
}

// One direction of one connection, until either end closes.
void forward(const SharedSocket& from, const SharedSocket& to, Duration delay) {
  struct Held {
    Instant due;
    std::string bytes;
  };
  std::deque<Held> held;
  std::string chunk(kChunkBytes, '\0');
  for (bool reading = true; reading || !held.empty();) {
    const Instant next_due = held.empty() ? kNever : held.front().due;
    if (wait_for(reading ? from->get() : -1, POLLIN, next_due)) {
      const ssize_t count = recv(from->get(), chunk.data(), chunk.size(), 0);
      if (count > 0) held.push_back({deadline_in(delay), chunk.substr(0, count)});
      reading = count > 0 || (count < 0 && would_block());
    }
    for (; !held.empty() && held.front().due <= monotonic_now(); held.pop_front()) {
      if (!send_all(to->get(), held.front().bytes)) reading = false;
    }
  }
  shutdown(to->get(), SHUT_WR);
}

[[noreturn]] void serve(const NodeUrl& node_url, Duration delay) {
  prctl(PR_SET_TIMERSLACK, 1);
  const SocketAddress node_address = must(resolve(node_url)).front();
  NodeUrl own_url{.scheme = Scheme::kTcp, .host = "127.0.0.1", .port = 0};
  const Descriptor listener = must(listen_on(must(resolve(own_url)).front()));
  own_url.port = local_address(listener.get()).port();
  std::printf("listening %s\n", to_string(own_url).c_str());
  std::fflush(stdout);

  while (true) {
    wait_for(listener.get(), POLLIN, kNever);
    const auto client = std::make_shared<Descriptor>(accept_from(listener.get()));
    if (!client->valid()) continue;
    const auto node =
        std::make_shared<Descriptor>(must(connect_to(node_address, deadline_in(kConnectPatience))));
    std::thread{forward, client, node, delay}.detach();
    std::thread{forward, node, client, Duration::zero()}.detach();
  }
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) {
  using namespace farheap;
  if (argc != 3) errx(2, "usage: delay-proxy URL MICROSECONDS");
  bench::serve(bench::must(parse_node_url(argv[1])), std::chrono::microseconds{bench::number_in(argv[2])});
}
