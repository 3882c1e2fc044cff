#include "tests/transport/fake_verbs.h"

#include <arpa/inet.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "core/base/units.h"
#include "tests/transport/fake_device.h"

namespace farheap::testing::fake {
namespace {

constexpr int kMaxReads = 8;
constexpr std::size_t kMemlockBytes = 8 * kMiB;

constexpr std::array<std::uint16_t, 3> kPartitions{0xffff, 0x0002, 0x8002};

enum : std::uint8_t { kIwarp, kOtherRoce, kRoce, kFirstInfiniBand };
std::array<ibv_device, 5> devices{{{.transport_type = IBV_TRANSPORT_IWARP, .name = "irdma0"},
                                   {.name = "roce0"},
                                   {.name = "roce1"},
                                   {.name = "ib0"},
                                   {.name = "ib1"}}};

std::ptrdiff_t number_of(const ibv_context* context) { return context->device - devices.data(); }

int& children_of(ibv_context* context) { return static_cast<Context*>(context)->children; }
int& children_of(ibv_pd* domain) { return static_cast<Domain*>(domain)->children; }

ibv_device** get_device_list(int* count) {
  *count = fabric().devices;
  return new ibv_device*[5]{devices.data(), &devices[1], &devices[2], &devices[3], &devices[4]};
}

void free_device_list(ibv_device** list) { delete[] list; }

ibv_context* open_device(ibv_device* device) {
  auto* const context = new Context{};
  context->device = device;
  context->owner = ::getpid();
  context->ops.post_send = post_send;
  context->ops.poll_cq = poll_cq;
  context->ops.req_notify_cq = req_notify_cq;
  return context;
}

int close_device(ibv_context* context) {
  const auto lock = enter(context);
  require(children_of(context) == 0, "a device was closed with objects left");
  delete static_cast<Context*>(context);
  return 0;
}

int query_device(ibv_context* /*context*/, ibv_device_attr* attributes) {
  *attributes = {.max_qp_wr = 128,
                 .max_sge = 30,
                 .max_sge_rd = 12,
                 .max_cqe = 4096,
                 .max_qp_rd_atom = kMaxReads,
                 .max_qp_init_rd_atom = 16,
                 .atomic_cap = IBV_ATOMIC_HCA};
  return 0;
}

int query_port(ibv_context* context, std::uint8_t /*port*/, ibv_port_attr* attributes) {
  *attributes = {.state = IBV_PORT_ACTIVE,
                 .max_mtu = IBV_MTU_4096,
                 .active_mtu = IBV_MTU_1024,
                 .max_msg_sz = kGiB,
                 .pkey_tbl_len = kPartitions.size(),
                 .link_layer = static_cast<std::uint8_t>(number_of(context) >= kFirstInfiniBand
                                                             ? IBV_LINK_LAYER_INFINIBAND
                                                             : IBV_LINK_LAYER_ETHERNET)};
  return 0;
}

ssize_t query_gid_table(ibv_context* context, ibv_gid_entry* table, std::size_t /*room*/,
                        std::uint32_t /*flags*/, std::size_t /*entry_bytes*/) {
  const auto lock = enter(context);
  if (number_of(context) == kIwarp || number_of(context) >= kFirstInfiniBand) {
    table[0] = {.port_num = 1, .gid_type = IBV_GID_TYPE_IB};
    table[0].gid.raw[15] = number_of(context);
    return 1;
  }
  const char* const address = number_of(context) == kRoce ? "::ffff:127.0.0.1" : "::ffff:192.0.2.7";
  const std::uint32_t usable = fabric().usable_gid;
  for (std::uint32_t index = 0; index <= usable; ++index) {
    table[index] = {.gid_index = index,
                    .port_num = 1,
                    .gid_type = index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2};
    ::inet_pton(AF_INET6, index + 1 < usable ? "fe80::1" : address, table[index].gid.raw);
  }
  return usable + 1;
}

int query_pkey(ibv_context* /*context*/, std::uint8_t /*port*/, int index, __be16* key) {
  *key = htobe16(kPartitions.at(index));
  return 0;
}

ibv_pd* alloc_pd(ibv_context* context) {
  const auto lock = enter(context);
  ++children_of(context);
  return new Domain{{.context = context}};
}

int dealloc_pd(ibv_pd* domain) {
  const auto lock = enter(domain->context);
  require(children_of(domain) == 0, "a protection domain was freed while in use");
  --children_of(domain->context);
  delete static_cast<Domain*>(domain);
  return 0;
}

std::size_t locked_by_client(std::size_t bytes, int access) {
  return access == IBV_ACCESS_LOCAL_WRITE ? bytes : 0;
}

ibv_mr* reg_mr(ibv_pd* domain, void* start, std::size_t bytes, int access) {
  const auto lock = enter(domain->context);
  require((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0 ||
              (access & IBV_ACCESS_LOCAL_WRITE) != 0,
          "remote writes need local write access");
  if (fabric().client_locked_bytes + locked_by_client(bytes, access) > kMemlockBytes) {
    errno = ENOMEM;
    return nullptr;
  }
  fabric().client_locked_bytes += locked_by_client(bytes, access);
  ++children_of(domain);
  const std::uint32_t key = ++fabric().last_number;
  return fabric().regions[key] = new Region{{.context = domain->context,
                                             .pd = domain,
                                             .addr = start,
                                             .length = bytes,
                                             .lkey = key,
                                             .rkey = key},
                                            access};
}

int dereg_mr(ibv_mr* region) {
  const auto lock = enter(region->context);
  fabric().client_locked_bytes -= locked_by_client(region->length, static_cast<Region*>(region)->access);
  --children_of(region->pd);
  fabric().regions.erase(region->lkey);
  delete static_cast<Region*>(region);
  return 0;
}

ibv_comp_channel* create_comp_channel(ibv_context* context) {
  const auto lock = enter(context);
  ++children_of(context);
  return new EventChannel{{.context = context, .fd = ::eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)}};
}

int destroy_comp_channel(ibv_comp_channel* channel) {
  const auto lock = enter(channel->context);
  require(channel->refcnt == 0, "a completion channel was destroyed while in use");
  --children_of(channel->context);
  ::close(channel->fd);
  delete static_cast<EventChannel*>(channel);
  return 0;
}

ibv_cq* create_cq(ibv_context* context, int entries, void* /*user*/, ibv_comp_channel* channel,
                  int /*vector*/) {
  const auto lock = enter(context);
  ++children_of(context);
  if (channel != nullptr) ++channel->refcnt;
  return new CompletionQueue{{.context = context, .channel = channel, .cqe = entries}};
}

int destroy_cq(ibv_cq* queue) {
  const auto lock = enter(queue->context);
  auto* const whole = static_cast<CompletionQueue*>(queue);
  require(whole->users == 0, "a completion queue was destroyed while in use");
  require(whole->unacknowledged == 0, "destroying a completion queue with unacknowledged events hangs");
  if (queue->channel != nullptr) --queue->channel->refcnt;
  --children_of(queue->context);
  delete whole;
  return 0;
}

int get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** /*user*/) {
  eventfd_t one = 0;
  if (::eventfd_read(channel->fd, &one) != 0) return -1;
  const auto lock = enter(channel->context);
  auto& events = static_cast<EventChannel*>(channel)->events;
  ++events.front()->unacknowledged;
  *queue = events.front();
  events.pop_front();
  return 0;
}

void ack_cq_events(ibv_cq* queue, unsigned count) {
  const auto lock = enter(queue->context);
  static_cast<CompletionQueue*>(queue)->unacknowledged -= count;
}

ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const auto lock = enter(domain->context);
  ibv_device_attr limits{};
  query_device(domain->context, &limits);
  require(std::cmp_less_equal(wanted->cap.max_send_wr, limits.max_qp_wr) &&
              std::cmp_less_equal(wanted->cap.max_send_sge, limits.max_sge_rd),
          "a queue pair beyond the device's limits");
  ++children_of(domain);
  ++static_cast<CompletionQueue*>(wanted->send_cq)->users;
  const std::uint32_t number = ++fabric().last_number;
  return fabric().queue_pairs[number] = new QueuePair{{.context = domain->context,
                                                       .pd = domain,
                                                       .send_cq = wanted->send_cq,
                                                       .qp_num = number,
                                                       .state = IBV_QPS_RESET},
                                                      wanted->cap};
}

int modify_qp(ibv_qp* queue, ibv_qp_attr* change, int mask) {
  const auto lock = enter(queue->context);
  auto& pair = *static_cast<QueuePair*>(queue);
  require(change->qp_state == queue->state + 1, "a queue pair skipped a state");
  queue->state = change->qp_state;
  int needed = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  if (change->qp_state == IBV_QPS_INIT) {
    pair.access = change->qp_access_flags;
    fabric().last_path.pkey_index = change->pkey_index;
  } else if (change->qp_state == IBV_QPS_RTR) {
    needed = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER;
    const ibv_ah_attr& path = fabric().last_path.ah_attr = change->ah_attr;
    require(number_of(queue->context) >= kFirstInfiniBand ||
                (number_of(queue->context) == kRoce && path.is_global == 1 &&
                 path.grh.sgid_index == fabric().usable_gid),
            "the path does not start from the RoCE v2 address");
    require(change->path_mtu <= IBV_MTU_1024, "the path's MTU is above the port's");
    require(change->max_dest_rd_atomic <= kMaxReads, "the responder promises more reads than it has");
    pair.receiving = *change;
  } else {
    needed = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
    require(change->retry_cnt < 7 && change->timeout != 0, "a dead peer would never be reported");
    pair.sending = *change;
  }
  return require(mask == (needed | IBV_QP_STATE), "the wrong attributes for a change of state") ? 0 : EINVAL;
}

int destroy_qp(ibv_qp* queue) {
  const auto lock = enter(queue->context);
  --children_of(queue->pd);
  --static_cast<CompletionQueue*>(queue->send_cq)->users;
  fabric().queue_pairs.erase(queue->qp_num);
  delete static_cast<QueuePair*>(queue);
  return 0;
}

}  // namespace

Fabric& fabric() {
  static Fabric the_fabric;
  return the_fabric;
}

bool require(bool condition, const char* rule) {
  if (!condition) fabric().violations.emplace_back(rule);
  return condition;
}

std::unique_lock<std::mutex> enter(ibv_context* context) {
  std::unique_lock lock{fabric().mutex};
  require(static_cast<Context*>(context)->owner == ::getpid(), "a fork child used its parent's object");
  return lock;
}

}  // namespace farheap::testing::fake

namespace farheap::testing {

const Verbs* fake_verbs() {
  using namespace fake;
  static constexpr Verbs kVerbs{get_device_list,
                                free_device_list,
                                open_device,
                                close_device,
                                query_device,
                                query_port,
                                query_gid_table,
                                query_pkey,
                                alloc_pd,
                                dealloc_pd,
                                reg_mr,
                                dereg_mr,
                                create_comp_channel,
                                destroy_comp_channel,
                                create_cq,
                                destroy_cq,
                                get_cq_event,
                                ack_cq_events,
                                create_qp,
                                modify_qp,
                                destroy_qp};
  return &kVerbs;
}

void move_fake_address() {
  const std::lock_guard lock{fake::fabric().mutex};
  fake::fabric().usable_gid += 2;
}

void add_fake_infiniband() { fake::fabric().devices = fake::devices.size(); }

ibv_qp_attr last_fake_path() {
  const std::lock_guard lock{fake::fabric().mutex};
  return fake::fabric().last_path;
}

std::vector<std::string> take_fake_violations() {
  const std::lock_guard lock{fake::fabric().mutex};
  return std::exchange(fake::fabric().violations, {});
}

}  // namespace farheap::testing
