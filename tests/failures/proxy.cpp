#include "tests/failures/proxy.h"

#include <poll.h>

#include <vector>

#include "tests/failures/marker.h"
#include "tests/support/process.h"
#include "transport/os/clock.h"

namespace farheap::testing {
namespace {

constexpr int kTickMs = 5;
constexpr std::size_t kChunkBytes = 256 * kKiB;

SocketAddress address_of(const std::string& url) { return resolve(*parse_node_url(url))->front(); }

}  // namespace

Proxy::Proxy(const std::string& node_url)
    : node_(address_of(node_url)),
      listener_(std::move(*listen_on(address_of("tcp://127.0.0.1:0")))),
      url_("tcp://127.0.0.1:" + std::to_string(local_address(listener_.get()).port())),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Proxy::set_mode(Mode mode) {
  wanted_mode_ = mode;
  while (mode_ != mode) std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

void Proxy::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    mode_ = wanted_mode_.load();
    if (mode_ == Mode::kSilent) {
      ::poll(nullptr, 0, kTickMs);
      continue;
    }
    if (mode_ == Mode::kRefusing) connections_.clear();
    wait_for_traffic();
    accept_clients();
    connections_.remove_if(
        [&](Connection& connection) { return !pump(connection, 0) || !pump(connection, 1); });
  }
}

void Proxy::wait_for_traffic() {
  std::vector<pollfd> watched = {{.fd = listener_.get(), .events = POLLIN}};
  for (const Connection& connection : connections_) {
    for (const std::size_t direction : {0, 1}) {
      if (!connection.pending[direction].empty()) {
        watched.push_back({.fd = connection.from[1 - direction].get(), .events = POLLOUT});
      } else {
        watched.push_back({.fd = connection.from[direction].get(), .events = POLLIN});
      }
    }
  }
  ::poll(watched.data(), watched.size(), kTickMs);
}

void Proxy::accept_clients() {
  for (Descriptor client = accept_from(listener_.get()); client.valid();
       client = accept_from(listener_.get())) {
    if (mode_ == Mode::kRefusing) {
      ++connections_refused_;
    } else if (Result<Descriptor> node = connect_to(node_, deadline_in(kPatience)); node.ok()) {
      connections_.push_back({.from = {std::move(client), std::move(*node)}});
    }
  }
}

// Returns false when the connection is over.
bool Proxy::pump(Connection& connection, std::size_t direction) {
  std::string& pending = connection.pending[direction];
  if (pending.empty()) {
    static thread_local std::array<char, kChunkBytes> chunk;
    const ssize_t got = ::recv(connection.from[direction].get(), chunk.data(), chunk.size(), 0);
    if (got <= 0) return got < 0 && would_block();
    pending.assign(chunk.data(), got);
    for (std::size_t at = pending.find(kMarker); at != std::string::npos;
         at = pending.find(kMarker, at + 1)) {
      ++markers_seen_;
      if (to_corrupt_[direction] <= 0) continue;
      --to_corrupt_[direction];
      pending[at] ^= 1;
    }
  }
  const ssize_t sent =
      ::send(connection.from[1 - direction].get(), pending.data(), pending.size(), MSG_NOSIGNAL);
  if (sent < 0) return would_block();
  pending.erase(0, sent);
  return true;
}

}  // namespace farheap::testing
