// The regions that one queue has open. An id is never reused, so a stale one is an error and cannot reach
// another region. For the queue's thread.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "transport/api/farheap.h"
#include "transport/client/session/session.h"

namespace farheap::api {

struct OpenRegion {
  RemoteArea area;
  std::string name;              // In quotes, for messages.
  std::uint32_t unfinished = 0;  // Instructions that name it.
};

class Regions {
 public:
  explicit Regions(Session& session) : session_(session) {}

  Result<farheap_region> open(std::string_view name, std::uint64_t bytes, unsigned flags, Instant deadline);
  Status close(std::uint64_t id);

  // Null if none has this id. A region stays at one address while it is open.
  OpenRegion* find(std::uint64_t id);

 private:
  Session& session_;
  std::map<std::uint64_t, OpenRegion> by_id_;
};

}  // namespace farheap::api
