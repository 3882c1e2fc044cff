// One session as the node sees it. Used under the node's lock.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "transport/channels/rdma/responder.h"
#include "transport/server/area.h"
#include "transport/wire/messages.h"

namespace farheap {

// Who a client is and how it is served.
struct TenantProfile {
  std::string name;
  std::string address;
  Duration hold{};
  bool observer = false;
  wire::Medium medium = wire::Medium::kStream;
  std::shared_ptr<ProtectionDomain> domain;
};

struct Tenant {
  wire::Ticket ticket;
  TenantProfile profile;
  std::uint64_t connection = 0;  // Zero while it is held,
  Instant expiry = kNever;       // which is until this time.
  bool leaving = false;

  Holdings holdings;
  std::uint64_t slab_bytes = 0;
  std::weak_ptr<MemoryFile> slab_file;  // Where its new slabs go, on kFiles.
  std::vector<wire::Watch> watches;

  std::vector<std::uint64_t> lanes;
  std::map<std::uint32_t, ProtectionDomain::Connection> queue_pairs;  // By channel.

  std::uint64_t id() const { return ticket.session; }
};

}  // namespace farheap
