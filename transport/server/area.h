// A slab or a region on the node, and a session's hold on one. Used under the node's lock.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/channel/channel.h"
#include "transport/channels/rdma/responder.h"
#include "transport/server/backing.h"
#include "transport/wire/types.h"

namespace farheap {

struct Area {
  std::uint64_t id = 0;
  std::uint64_t bytes = 0;
  std::shared_ptr<Backing> backing;
  std::size_t holders = 0;  // Sessions; a slab has only one.

  bool is_region = false;
  std::string name;
  AtomicRoute atomics = AtomicRoute::kCpu;
  RegionLifetime lifetime = RegionLifetime::kWhileOpen;
  std::uint64_t creator = 0;         // The session whose quota it counts against.
  std::set<std::uint64_t> watchers;  // Sessions that may be watching a word of it.

  std::byte* data() const { return backing->bytes().data(); }
};

struct Holding {
  std::shared_ptr<Area> area;
  RemoteArea grant;  // What the session was told, and what its instructions are checked against.
  // On rdma, the registrations behind its keys. They go before the memory does.
  std::shared_ptr<ProtectionDomain::Exposure> exposure;
  std::shared_ptr<ProtectionDomain::Exposure> read_only_exposure;
};

using Holdings = std::map<std::uint64_t, Holding>;

}  // namespace farheap
