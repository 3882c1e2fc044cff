#include "transport/channels/rdma/queue_pairs.h"

#include <algorithm>

#include "transport/os/entropy.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr std::uint32_t kPacketNumberMask = 0xffffff;
constexpr int kMaxReadsInFlight = 16;
constexpr std::uint8_t kHopLimit = 64;
// Seven tries of 4.096 µs × 2^16 each: a silent peer fails a request in about two seconds.
constexpr std::uint8_t kAckTimeout = 16;
constexpr std::uint8_t kRetries = 6;

}  // namespace

QueuePairs::QueuePairs(const Device& device, const Port& port) : device_(&device), port_(port) {
  const ibv_device_attr& limits = device.attributes();
  std::ranges::copy(port.address.gid.raw, endpoint_.gid.begin());
  endpoint_.lid = port.attributes.lid;
  endpoint_.mtu = port.attributes.active_mtu;
  endpoint_.reads_in_flight =
      std::min({limits.max_qp_rd_atom, limits.max_qp_init_rd_atom, kMaxReadsInFlight});
  // Random, so that a late packet of an earlier connection with the same number is out of sequence.
  endpoint_.first_packet = random_value<std::uint32_t>() & kPacketNumberMask;
}

Result<QueuePairs> QueuePairs::create(const Device& device, ibv_pd& domain, const Shape& shape) {
  const Result<Port> port = device.find_port();
  if (!port.ok()) return port.status();
  const Result<std::uint16_t> partition =
      partition_index(device.verbs(), device.context(), *port, device.wish());
  if (!partition.ok()) return partition.status();
  QueuePairs pairs{device, *port};
  const unsigned atomics = device.has_atomics() ? IBV_ACCESS_REMOTE_ATOMIC : 0;
  const unsigned access = shape.answers ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | atomics : 0;
  for (std::size_t lane = 0; lane < pairs.queues_.size(); ++lane) {
    ibv_qp_init_attr wanted{.send_cq = shape.completion_queues[lane],
                            .recv_cq = shape.completion_queues[lane],
                            .cap = {.max_send_wr = shape.depth,
                                    .max_recv_wr = 1,
                                    .max_send_sge = shape.max_segments,
                                    .max_recv_sge = 1},
                            .qp_type = IBV_QPT_RC};
    Result<Owned<ibv_qp>> queue = device.own(device.verbs().create_qp(&domain, &wanted),
                                             device.verbs().destroy_qp, "create a queue pair");
    if (!queue.ok()) return queue.status();
    const ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                              .qp_access_flags = access,
                              .pkey_index = *partition,
                              .port_num = static_cast<std::uint8_t>(port->address.port_num)};
    Status status = pairs.modify(**queue, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (!status.ok()) return status;
    pairs.max_inline_bytes_ = wanted.cap.max_inline_data;
    pairs.endpoint_.queue_numbers[lane] = (*queue)->qp_num;
    pairs.queues_[lane] = std::move(*queue);
  }
  return pairs;
}

Status QueuePairs::connect(const wire::QueueEndpoint& peer) {
  if (peer.mtu < IBV_MTU_256 || peer.mtu > IBV_MTU_4096 || peer.reads_in_flight == 0) {
    return {Error::kMalformed, "the peer described its queue pairs wrongly"};
  }
  const std::uint8_t reads_in_flight = std::min(peer.reads_in_flight, endpoint_.reads_in_flight);
  for (std::size_t lane = 0; lane < queues_.size(); ++lane) {
    const ibv_qp_attr receiving{.qp_state = IBV_QPS_RTR,
                                .path_mtu = static_cast<ibv_mtu>(std::min(peer.mtu, endpoint_.mtu)),
                                .rq_psn = peer.first_packet & kPacketNumberMask,
                                .dest_qp_num = peer.queue_numbers[lane],
                                .ah_attr = path_to(peer),
                                .max_dest_rd_atomic = reads_in_flight};
    Status status = modify(*queues_[lane], receiving,
                           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (!status.ok()) return status;
    const ibv_qp_attr sending{.qp_state = IBV_QPS_RTS,
                              .sq_psn = endpoint_.first_packet,
                              .max_rd_atomic = reads_in_flight,
                              .timeout = kAckTimeout,
                              .retry_cnt = kRetries};
    status = modify(
        *queues_[lane], sending,
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
    if (!status.ok()) return status;
  }
  return {};
}

Status QueuePairs::modify(ibv_qp& queue, ibv_qp_attr attributes, int mask) const {
  errno = device_->verbs().modify_qp(&queue, &attributes, mask | IBV_QP_STATE);
  return errno == 0 ? Status{} : system_failure("connect a queue pair", Error::kUnreachable);
}

ibv_ah_attr QueuePairs::path_to(const wire::QueueEndpoint& peer) const {
  const RdmaSettings& settings = device_->wish().settings;
  ibv_ah_attr path{.dlid = peer.lid,
                   .sl = settings.service_level,
                   .port_num = static_cast<std::uint8_t>(port_.address.port_num)};
  if (port_.attributes.link_layer == IBV_LINK_LAYER_ETHERNET ||
      (port_.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    path.is_global = 1;
    path.grh.sgid_index = port_.address.gid_index;
    path.grh.hop_limit = kHopLimit;
    path.grh.traffic_class = settings.traffic_class;
    std::ranges::copy(peer.gid, path.grh.dgid.raw);
  }
  return path;
}

}  // namespace farheap
