#include "transport/channels/rdma/port_choice.h"

#include <endian.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "core/settings/parse.h"
#include "core/settings/text.h"
#include "transport/host/proc_files.h"

namespace farheap {
namespace {

constexpr std::size_t kMaxGids = 1024;
constexpr std::uint16_t kFullMember = 0x8000;
constexpr std::size_t kIpoibAddressBytes = 20;
constexpr int kHexadecimal = 16;

// Empty if there is none.
std::string interface_with(const SocketAddress& local) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned{first, ::freeifaddrs};
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    SocketAddress address{
        .length = static_cast<socklen_t>(family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6))};
    std::memcpy(&address.storage, entry->ifa_addr, address.length);
    if (address.ip() == local.ip()) return {entry->ifa_name, std::strcspn(entry->ifa_name, ":")};
  }
  return {};
}

Fit fit_of(const Port& port, const PortWish& wish) {
  const ibv_gid_entry& entry = port.address;
  if (wish.settings.port != 0 && entry.port_num != wish.settings.port) return Fit::kNone;
  if (port.attributes.link_layer != IBV_LINK_LAYER_ETHERNET) {
    const bool is_named = wish.guid && std::ranges::equal(*wish.guid, std::span{entry.gid.raw}.last<8>());
    return is_named ? Fit::kInfiniBand : Fit::kAnyInfiniBand;
  }
  const bool routable = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
  if (std::ranges::equal(entry.gid.raw, wish.local.ip())) return routable ? Fit::kRoceV2 : Fit::kRoceV1;
  // Both ends of a loopback connection see the same devices, and make the same choice.
  const bool any_will_do =
      wish.local.is_loopback() || wish.local.is_wildcard() || !wish.settings.device.empty();
  const bool link_local = entry.gid.raw[0] == 0xfe;
  return any_will_do && routable && !link_local ? Fit::kAnyRoce : Fit::kNone;
}

}  // namespace

Result<PortWish> PortWish::of_connection(const SocketAddress& local) {
  const Result<RdmaSettings> settings = parse_rdma_settings(environ);
  if (!settings.ok()) return settings.status();
  PortWish wish{local, *settings};
  const std::string directory = "/sys/class/net/" + interface_with(local);
  const std::string hardware = read_proc_file(directory + "/address").value_or("");
  const std::vector<std::string_view> bytes = split(hardware, ':');
  if (bytes.size() != kIpoibAddressBytes) return wish;
  std::ranges::transform(std::span{bytes}.last<8>(), wish.guid.emplace().begin(), [](std::string_view byte) {
    return std::strtoul(std::string{byte}.c_str(), nullptr, kHexadecimal);
  });
  if (wish.settings.partition_key == 0)
    wish.settings.partition_key =
        std::strtoul(read_proc_file(directory + "/pkey").value_or("0").c_str(), nullptr, kHexadecimal);
  return wish;
}

std::pair<Fit, Port> best_port(const Verbs& verbs, ibv_context* context, const PortWish& wish) {
  std::pair<Fit, Port> best{};
  // iWARP and EFA have no reliable connection that can be made by hand.
  const ibv_device& device = *context->device;
  if (device.transport_type != IBV_TRANSPORT_IB ||
      (!wish.settings.device.empty() && wish.settings.device != device.name))
    return best;
  std::vector<ibv_gid_entry> table(kMaxGids);
  const ssize_t count = verbs.query_gid_table(context, table.data(), table.size(), 0, sizeof(ibv_gid_entry));
  table.resize(std::max<ssize_t>(count, 0));
  for (const ibv_gid_entry& entry : table) {
    Port port{.address = entry};
    if (verbs.query_port(context, entry.port_num, &port.attributes) != 0 ||
        port.attributes.state != IBV_PORT_ACTIVE)
      continue;
    if (const Fit fit = fit_of(port, wish); fit > best.first) best = {fit, port};
  }
  return best;
}

Status no_port_for(const PortWish& wish) {
  if (!wish.settings.device.empty()) {
    return {Error::kUnsupported,
            "FARHEAP_RDMA_DEVICE names no active RoCE or InfiniBand port of this host; see `rdma link`"};
  }
  return {Error::kUnsupported, "no active RDMA port has the address " + wish.local.ip_text() +
                                   "; name the node by its address on the RDMA network (see `rdma link`)"};
}

Result<std::uint16_t> partition_index(const Verbs& verbs, ibv_context* context, const Port& port,
                                      const PortWish& wish) {
  const std::uint16_t wanted = wish.settings.partition_key;
  if (wanted == 0) return std::uint16_t{0};
  std::optional<std::uint16_t> limited;
  for (std::uint16_t index = 0; index < port.attributes.pkey_tbl_len; ++index) {
    __be16 key = 0;
    if (verbs.query_pkey(context, port.address.port_num, index, &key) != 0) continue;
    if (be16toh(key) == (wanted | kFullMember)) return index;
    if (be16toh(key) == (wanted & ~kFullMember)) limited = index;
  }
  if (limited) return *limited;
  return Status{
      Error::kUnsupported,
      format_text("port %u of %s is not in the partition %#06x; set FARHEAP_RDMA_PKEY to one of its own",
                  port.address.port_num, context->device->name, wanted)};
}

}  // namespace farheap
