// Lends slabs and regions to sessions, within their quota and their rights. The node's thread calls it.
#pragma once

#include "transport/server/inventory.h"
#include "transport/server/tenant.h"

namespace farheap {

struct Grant {
  wire::Granted terms;
  Descriptor file;  // On kFiles.
};

class Lender {
 public:
  Lender(Inventory& inventory, const NodeStats& stats) : inventory_(inventory), stats_(stats) {}

  Result<Grant> grant_slab(Tenant& tenant, std::uint64_t bytes);
  Result<Grant> open_region(Tenant& tenant, const RegionRequest& request, bool is_admin);
  Status remove_region(const std::string& name);

  // Does nothing if the session does not hold the area.
  void release(Tenant& tenant, std::uint64_t area);

 private:
  Status check_room(const Tenant& tenant, std::uint64_t bytes) const;
  Result<Grant> lend(Tenant& tenant, const std::shared_ptr<Area>& area, bool writable);

  Inventory& inventory_;
  const NodeStats& stats_;
};

}  // namespace farheap
