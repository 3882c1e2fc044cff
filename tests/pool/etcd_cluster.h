// Three members of etcd on loopback, and just enough of a gRPC client to time them without the cost of a
// JSON gateway or of a process for each request. Failures throw.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "transport/os/descriptor.h"

namespace farheap::testing {

class EtcdClient {
 public:
  explicit EtcdClient(std::uint16_t port);

  // False if no put has succeeded by the deadline. One that was given up on earlier still counts.
  bool put(const std::string& value, Instant deadline);
  bool is_leader();
  void await_close() const;

 private:
  std::optional<std::string> call(const std::string& method, const std::string& message, Instant deadline);
  bool receive(std::size_t bytes, Instant deadline);

  Descriptor socket_;
  std::uint32_t next_stream_ = 1;
  std::string received_;
};

class EtcdCluster {
 public:
  // Keeps its data under `directory`, and returns once it has a leader.
  EtcdCluster(const std::string& directory, const Arguments& options);

  std::size_t leader() const { return leader_; }
  EtcdClient connect(std::size_t member) const { return EtcdClient{client_ports_.at(member)}; }
  Process& process(std::size_t member) { return *members_.at(member); }

 private:
  std::array<std::uint16_t, 3> client_ports_{};
  std::array<std::unique_ptr<Process>, 3> members_;
  std::size_t leader_ = 0;
};

}  // namespace farheap::testing
