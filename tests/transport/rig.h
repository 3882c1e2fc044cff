// A node on a thread of the test, and clients of it, on any transport. Like tests/support, these throw when
// they cannot do what was asked.
#pragma once

#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "transport/client/session/session.h"
#include "transport/os/clock.h"
#include "transport/server/node.h"

namespace farheap::testing {

enum class Transport : std::uint8_t { kShm, kTcp, kFakeRdma, kRdma };

inline Instant patiently() { return deadline_in(kPatience); }

inline void must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}
template <typename T>
T must(Result<T> result) {
  must(result.status());
  return std::move(*result);
}

// A session with one channel, and a registered buffer for its instructions.
struct Client {
  static constexpr std::size_t kBufferBytes = kMiB;

  explicit Client(std::unique_ptr<Session> opened);

  void open_channel();
  void resume();
  RemoteArea slab(std::uint64_t bytes = kMiB) const { return must(session->grant_slab(bytes, patiently())); }
  RemoteArea region(const RegionRequest& request) const {
    return must(session->open_region(request, patiently())).area;
  }
  Segment segment(std::size_t offset, std::size_t bytes) {
    return {&buffer[offset], static_cast<std::uint32_t>(bytes), key};
  }

  // Sleeps until `count` completions have come.
  std::vector<Completion> await(std::size_t count) const;
  // Posts all of `batch`, as room allows, and returns its completions.
  std::vector<Completion> run(std::span<const Instruction> batch) const;
  // One instruction on the start of the buffer.
  Error execute(Instruction instruction, std::size_t bytes);

  // Write and check bytes that depend on `seed`.
  void fill(const RemoteArea& area, std::uint64_t seed, std::size_t bytes = kPageBytes);
  bool holds(const RemoteArea& area, std::uint64_t seed, std::size_t bytes = kPageBytes);
  std::uint64_t word(const RemoteArea& area, std::uint64_t offset);
  std::uint64_t first_word_of_buffer() const;

  Notice await_notice() const;

  std::vector<std::byte> buffer = std::vector<std::byte>(kBufferBytes);
  std::unique_ptr<Session> session;
  std::unique_ptr<Channel> channel;
  BufferKey key{};
};

// Seed zero gives zeros.
std::vector<std::byte> pattern(std::uint64_t seed, std::size_t bytes);

class Rig {
 public:
  static constexpr std::uint64_t kCapacityBytes = 16 * kMiB;

  explicit Rig(Transport kind);
  Rig(const Rig&) = delete;
  ~Rig() { stop(); }

  // Both may be changed until the node, or the client, is first needed.
  farheap::NodeOptions node_options;
  SessionOptions session_options;
  NodeExtension* extension = nullptr;
  const Transport transport;

  Node& node();
  const NodeUrl& url() { return node().urls().front(); }
  // The next use starts an empty node at the same address.
  void stop();

  Result<std::unique_ptr<Session>> connect() { return Session::connect(url(), session_options, patiently()); }
  Client client() { return Client{must(connect())}; }

  bool is_rdma() const { return transport >= Transport::kFakeRdma; }
  AtomicRoute own_atomics() const { return is_rdma() ? AtomicRoute::kNic : AtomicRoute::kCpu; }
  bool comes_to_use(std::uint64_t bytes) {
    return eventually([&] { return node().stats().used_bytes == bytes; });
  }

 private:
  TemporaryDirectory directory_;
  std::unique_ptr<Node> node_;
  std::thread thread_;
};

}  // namespace farheap::testing
