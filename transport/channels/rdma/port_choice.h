// Which port of which device serves a control connection. Any thread.
#pragma once

#include <array>
#include <optional>

#include "core/settings/settings.h"
#include "transport/channels/rdma/verbs.h"
#include "transport/os/socket.h"

namespace farheap {

struct PortWish {
  // From this process's FARHEAP_RDMA_ settings, and the interface that has the address.
  static Result<PortWish> of_connection(const SocketAddress& local);

  SocketAddress local;
  RdmaSettings settings;
  std::optional<std::array<std::uint8_t, 8>> guid;  // Of the port under it, if the address is IPoIB's.
};

struct Port {
  ibv_gid_entry address{};
  ibv_port_attr attributes{};
};

// How well a port meets a wish. Best last.
enum class Fit : std::uint8_t { kNone, kAnyRoce, kAnyInfiniBand, kRoceV1, kRoceV2, kInfiniBand };

// Its addresses are looked up afresh, since they move when one is removed and added.
std::pair<Fit, Port> best_port(const Verbs& verbs, ibv_context* context, const PortWish& wish);
Status no_port_for(const PortWish& wish);

// The place in the port's table of the partition that is wished for.
Result<std::uint16_t> partition_index(const Verbs& verbs, ibv_context* context, const Port& port,
                                      const PortWish& wish);

}  // namespace farheap
