#include "transport/channels/rdma/device.h"

#include <sys/mman.h>

#include <utility>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

struct Candidate {
  Fit fit = Fit::kNone;
  ibv_context* context = nullptr;
};

Result<Candidate> best_device(const Verbs& verbs, const PortWish& wish) {
  int count = 0;
  ibv_device** const devices = verbs.get_device_list(&count);
  Status failure{
      Error::kUnsupported,
      "this host has no RDMA device; check `rdma link` and the package ibverbs-providers, or use tcp://"};
  if (devices == nullptr) return failure;
  Candidate best;
  for (ibv_device* device : std::span{devices, static_cast<std::size_t>(count)}) {
    ibv_context* const context = verbs.open_device(device);
    if (context == nullptr) {
      failure = {Error::kSystem, "cannot open an RDMA device; check this user's access to /dev/infiniband"};
      continue;
    }
    failure = no_port_for(wish);
    Candidate candidate{best_port(verbs, context, wish).first, context};
    if (candidate.fit > best.fit) std::swap(candidate, best);
    if (candidate.context != nullptr) verbs.close_device(candidate.context);
  }
  verbs.free_device_list(devices);
  if (best.fit == Fit::kNone) return failure;
  return best;
}

}  // namespace

Result<std::shared_ptr<Device>> Device::open(const Verbs& verbs, const PortWish& wish) {
  Result<Mapping> guard = Mapping::anonymous(kPageBytes);
  if (!guard.ok()) return guard.status();
  if (::madvise(guard->data(), kPageBytes, MADV_WIPEONFORK) != 0) return system_failure("guard against fork");
  *guard->data() = std::byte{1};
  const Result<Candidate> best = best_device(verbs, wish);
  if (!best.ok()) return best.status();
  auto device = std::make_shared<Device>(verbs, best->context, wish, std::move(*guard));
  if (verbs.query_device(device->context_, &device->attributes_) != 0)
    return device->failure("query the RDMA device");
  return device;
}

Device::Device(const Verbs& verbs, ibv_context* context, PortWish wish, Mapping fork_guard)
    : verbs_(verbs), context_(context), wish_(std::move(wish)), fork_guard_(std::move(fork_guard)) {}

Device::~Device() {
  if (!inherited()) verbs_.close_device(context_);
}

Result<Port> Device::find_port() const {
  const auto [fit, port] = best_port(verbs_, context_, wish_);
  if (fit == Fit::kNone) return no_port_for(wish_);
  return port;
}

Result<Owned<ibv_pd>> Device::create_domain() const {
  return own(verbs_.alloc_pd(context_), verbs_.dealloc_pd, "allocate a protection domain");
}

Result<Owned<ibv_cq>> Device::create_completion_queue(int entries, ibv_comp_channel* events) const {
  return own(verbs_.create_cq(context_, entries, nullptr, events, 0), verbs_.destroy_cq,
             "create a completion queue");
}

Result<Owned<ibv_mr>> Device::register_memory(ibv_pd& domain, std::span<std::byte> memory, int access) const {
  return own(verbs_.reg_mr(&domain, memory.data(), memory.size(), access), verbs_.dereg_mr,
             "register memory with the RDMA device");
}

Status Device::failure(std::string_view what) const {
  if (errno != ENOMEM) return system_failure(what);
  return {Error::kNoRoom, system_failure(what).message() + "; raise `ulimit -l`"};
}

}  // namespace farheap
