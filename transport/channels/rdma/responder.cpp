#include "transport/channels/rdma/responder.h"

namespace farheap {

Result<std::shared_ptr<ProtectionDomain::Exposure>> ProtectionDomain::expose(std::span<std::byte> memory,
                                                                             bool writable,
                                                                             bool takes_atomics) {
  int access = IBV_ACCESS_REMOTE_READ;
  if (writable) access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  if (writable && takes_atomics) access |= IBV_ACCESS_REMOTE_ATOMIC;
  Result<Owned<ibv_mr>> region = device_->register_memory(*domain_, memory, access);
  if (!region.ok()) return region.status();
  return std::make_shared<Exposure>(Exposure{shared_from_this(), std::move(*region)});
}

Result<ProtectionDomain::Connection> ProtectionDomain::connect(const wire::QueueEndpoint& client) {
  Result<QueuePairs> queues = QueuePairs::create(
      *device_, *domain_, {.completion_queues = {completions_.get(), completions_.get()}, .answers = true});
  if (!queues.ok()) return queues.status();
  if (Status status = queues->connect(client); !status.ok()) return status;
  return Connection{shared_from_this(), std::move(*queues)};
}

Result<std::shared_ptr<Device>> Responder::device_at(const SocketAddress& local) {
  if (const auto known = devices_.find(local.ip_text()); known != devices_.end()) return known->second;
  const Result<Verbs> verbs = load_verbs(given_verbs_);
  if (!verbs.ok()) return verbs.status();
  const Result<PortWish> wish = PortWish::of_connection(local);
  if (!wish.ok()) return wish.status();
  Result<std::shared_ptr<Device>> device = Device::open(*verbs, *wish);
  if (device.ok()) devices_[local.ip_text()] = *device;
  return device;
}

Result<std::shared_ptr<ProtectionDomain>> Responder::create_domain(const SocketAddress& local) {
  const Result<std::shared_ptr<Device>> device = device_at(local);
  if (!device.ok()) return device.status();
  Result<Owned<ibv_pd>> domain = (*device)->create_domain();
  if (!domain.ok()) return domain.status();
  Result<Owned<ibv_cq>> completions = (*device)->create_completion_queue(1, nullptr);
  if (!completions.ok()) return completions.status();
  return std::make_shared<ProtectionDomain>(*device, std::move(*domain), std::move(*completions));
}

}  // namespace farheap
