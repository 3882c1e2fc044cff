#include "transport/channels/rdma/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxGids = 1024;

// How well an address of a port serves a control connection that runs through `local`. Best last.
enum class Fit : std::uint8_t { kNone, kAnyRoce, kInfiniBand, kRoceV1, kRoceV2 };

Fit fit_of(const ibv_gid_entry& entry, const SocketAddress& local) {
  if (entry.gid_type == IBV_GID_TYPE_IB) return Fit::kInfiniBand;
  const bool routable = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
  if (std::ranges::equal(entry.gid.raw, local.ip())) return routable ? Fit::kRoceV2 : Fit::kRoceV1;
  // Both ends of a loopback connection see the same devices, and make the same choice.
  const bool link_local = entry.gid.raw[0] == 0xfe;
  return (local.is_loopback() || local.is_wildcard()) && routable && !link_local ? Fit::kAnyRoce : Fit::kNone;
}

struct Candidate {
  Fit fit = Fit::kNone;
  ibv_context* context = nullptr;
  Port port;
};

Candidate best_port(const Verbs& verbs, ibv_context* context, const SocketAddress& local) {
  Candidate best{.context = context};
  std::vector<ibv_gid_entry> table(kMaxGids);
  const ssize_t count = verbs.query_gid_table(context, table.data(), table.size(), 0, sizeof(ibv_gid_entry));
  table.resize(std::max<ssize_t>(count, 0));
  for (const ibv_gid_entry& entry : table) {
    const Fit fit = fit_of(entry, local);
    Port port{.address = entry};
    if (fit > best.fit && verbs.query_port(context, entry.port_num, &port.attributes) == 0 &&
        port.attributes.state == IBV_PORT_ACTIVE) {
      best = {.fit = fit, .context = context, .port = port};
    }
  }
  return best;
}

Result<Candidate> best_device(const Verbs& verbs, const SocketAddress& local) {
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
    failure = {Error::kUnsupported,
               "no active RDMA port has the address " + local.ip_text() +
                   "; name the node by its address on the RDMA network (see `rdma link`)"};
    Candidate candidate = best_port(verbs, context, local);
    if (candidate.fit > best.fit) std::swap(candidate, best);
    if (candidate.context != nullptr) verbs.close_device(candidate.context);
  }
  verbs.free_device_list(devices);
  if (best.fit == Fit::kNone) return failure;
  return best;
}

}  // namespace

Result<std::shared_ptr<Device>> Device::open(const Verbs& verbs, const SocketAddress& local) {
  Result<Mapping> guard = Mapping::anonymous(kPageBytes);
  if (!guard.ok()) return guard.status();
  if (::madvise(guard->data(), kPageBytes, MADV_WIPEONFORK) != 0) return system_failure("guard against fork");
  *guard->data() = std::byte{1};
  const Result<Candidate> best = best_device(verbs, local);
  if (!best.ok()) return best.status();
  auto device = std::make_shared<Device>(verbs, best->context, best->port, std::move(*guard));
  if (verbs.query_device(device->context_, &device->attributes_) != 0)
    return device->failure("query the RDMA device");
  return device;
}

Device::Device(const Verbs& verbs, ibv_context* context, const Port& port, Mapping fork_guard)
    : verbs_(verbs), context_(context), port_(port), fork_guard_(std::move(fork_guard)) {}

Device::~Device() {
  if (!inherited()) verbs_.close_device(context_);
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
