#include "transport/os/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <bit>
#include <cstdio>
#include <cstring>
#include <memory>
#include <sstream>

#include "transport/os/socket.h"

namespace farheap {
namespace {

using Words = std::array<std::uint32_t, 4>;

constexpr std::size_t kMaxLineBytes = 256;

// An IPv4 address is the last word of its IPv6 form.
Words words_of(const SocketAddress& address) { return std::bit_cast<Words>(address.ip()); }

// A socket that its owner has closed has no inode, and is listed as root's.
bool has_owner(unsigned state, std::uint64_t inode) { return state == TCP_ESTABLISHED && inode != 0; }

std::string as_listed(const SocketAddress& address, int family) {
  const Words words = words_of(address);
  std::string text;
  for (const std::uint32_t word : std::span{words}.last(family == AF_INET ? 1 : words.size()))
    text += format_text("%08X", word);
  return text + format_text(":%04X", address.port());
}

std::optional<uid_t> find_in_list(int socket, int family) {
  const char* const path = family == AF_INET ? "/proc/thread-self/net/tcp" : "/proc/thread-self/net/tcp6";
  const std::unique_ptr<FILE, int (*)(FILE*)> list{std::fopen(path, "re"), std::fclose};
  if (list == nullptr) return std::nullopt;
  const std::string ends =
      ": " + as_listed(peer_address(socket), family) + " " + as_listed(local_address(socket), family);
  for (std::array<char, kMaxLineBytes> line{}; std::fgets(line.data(), line.size(), list.get()) != nullptr;) {
    const char* const found = std::strstr(line.data(), ends.c_str());
    if (found == nullptr) continue;
    std::istringstream fields{found + ends.size()};
    unsigned state = 0;
    uid_t user = 0;
    std::uint64_t inode = 0;
    std::string skipped;
    fields >> std::hex >> state >> skipped >> skipped >> skipped >> std::dec >> user >> skipped >> inode;
    if (fields && has_owner(state, inode)) return user;
  }
  return std::nullopt;
}

inet_diag_req_v2 request_for_peer_of(int socket) {
  const SocketAddress peer = peer_address(socket);
  const SocketAddress local = local_address(socket);
  inet_diag_req_v2 request{.sdiag_family = static_cast<std::uint8_t>(peer.family()),
                           .sdiag_protocol = IPPROTO_TCP,
                           .id = {.idiag_sport = htons(peer.port()),
                                  .idiag_dport = htons(local.port()),
                                  .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  const std::size_t bytes = peer.family() == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  std::memcpy(request.id.idiag_src, &peer.ip()[sizeof(in6_addr) - bytes], bytes);
  std::memcpy(request.id.idiag_dst, &local.ip()[sizeof(in6_addr) - bytes], bytes);
  return request;
}

}  // namespace

std::optional<uid_t> tcp_peer_user_by_netlink(int socket) {
  const Descriptor kernel{::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG)};
  if (!kernel.valid()) return std::nullopt;
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
            request_for_peer_of(socket)};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  sockaddr_nl sender{};
  socklen_t length = sizeof sender;
  // The kernel answers before `send` returns, and is the sender with number zero.
  if (::send(kernel.get(), &request, sizeof request, 0) != sizeof request ||
      ::recvfrom(kernel.get(), &reply, sizeof reply, 0, reinterpret_cast<sockaddr*>(&sender), &length) !=
          sizeof reply ||
      sender.nl_pid != 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      !has_owner(reply.body.idiag_state, reply.body.idiag_inode)) {
    return std::nullopt;
  }
  return reply.body.idiag_uid;
}

std::optional<uid_t> tcp_peer_user_by_proc(int socket) {
  // Either end of an IPv4 connection may be an IPv6 socket with a mapped address.
  const std::optional<uid_t> user =
      local_address(socket).is_ipv4() ? find_in_list(socket, AF_INET) : std::nullopt;
  return user ? user : find_in_list(socket, AF_INET6);
}

std::optional<uid_t> tcp_peer_user(int socket) {
  errno = 0;
  const std::optional<uid_t> user = tcp_peer_user_by_netlink(socket);
  return user ? user : tcp_peer_user_by_proc(socket);
}

}  // namespace farheap
