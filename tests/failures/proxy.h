// A TCP proxy on loopback, in front of a test's own node, that can break connections and flip bits.
// It runs on a thread of its own; the test's thread makes the calls.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <string>
#include <thread>

#include "transport/os/socket.h"

namespace farheap::testing {

class Proxy {
 public:
  enum class Mode : std::uint8_t {
    kOpen,
    kRefusing,  // Closes every connection, old and new.
    kSilent,    // Holds back what it is sent, and delivers it late.
  };

  explicit Proxy(const std::string& node_url);

  const std::string& url() const { return url_; }
  // In force when it returns.
  void set_mode(Mode mode);
  // Flips one bit in each of the next so many pages that pass with the holder's marker.
  void corrupt_writes(int pages) { to_corrupt_[0] = pages; }
  void corrupt_reads(int pages) { to_corrupt_[1] = pages; }
  std::uint64_t markers_seen() const { return markers_seen_; }
  std::uint64_t connections_refused() const { return connections_refused_; }

 private:
  // Direction 0 is from the client to the node.
  struct Connection {
    std::array<Descriptor, 2> from;
    std::array<std::string, 2> pending;
  };

  void run(const std::stop_token& stop);
  void wait_for_traffic();
  void accept_clients();
  bool pump(Connection& connection, std::size_t direction);

  SocketAddress node_;
  Descriptor listener_;
  std::string url_;
  std::list<Connection> connections_;
  std::atomic<Mode> wanted_mode_ = Mode::kOpen;
  std::atomic<Mode> mode_ = Mode::kOpen;
  std::array<std::atomic<int>, 2> to_corrupt_{};
  std::atomic<std::uint64_t> markers_seen_ = 0;
  std::atomic<std::uint64_t> connections_refused_ = 0;
  std::jthread thread_;
};

}  // namespace farheap::testing
