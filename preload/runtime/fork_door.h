// How a fork child gets its descriptors. Ours are in a table that fork does not copy, and the program's
// table may be full, so the child's control thread calls at a socket of the parent's and shows a ticket
// that only a copy of the parent's memory can know. For the control thread.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <vector>

#include "transport/os/poller.h"
#include "transport/os/socket.h"

namespace farheap {

class ForkDoor {
 public:
  // Neither side waits longer for the other.
  static constexpr Duration kPatience = std::chrono::seconds{20};

  static Result<ForkDoor> create();

  // Keeps `parcel` for the child of the coming fork, in place of any earlier one.
  Status offer(std::vector<Descriptor> parcel);
  bool holds_parcel() const { return !parcel_.empty(); }
  void withdraw() { parcel_.clear(); }

  // Listens in another network namespace too. `proc` is an open /proc.
  void open_in_network_of(int proc, pid_t task);

  // Call `serve` when `descriptor` is readable. True if it handed the parcel over.
  int descriptor() const { return poller_.descriptor(); }
  bool serve();

  // In the child, on its copy of the parent's door, which is then good for nothing but destruction.
  Result<std::vector<Descriptor>> collect();

 private:
  using Ticket = std::array<std::uint64_t, 2>;

  explicit ForkDoor(Poller poller);
  Status listen();
  void keep(std::vector<Descriptor>& kept, Descriptor socket);
  bool hand_over(int caller);
  Result<std::vector<Descriptor>> call(std::size_t count, Instant deadline) const;

  Poller poller_;
  SocketAddress address_;
  std::vector<Descriptor> listeners_;  // The first is in our own network namespace.
  std::vector<Descriptor> callers_;
  Descriptor spare_;  // Holds a place in a full table for the child's call.
  Ticket ticket_{};
  std::vector<Descriptor> parcel_;
};

}  // namespace farheap
