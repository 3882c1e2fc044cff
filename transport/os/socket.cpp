#include "transport/os/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "transport/os/clock.h"
#include "transport/os/system_error.h"

namespace farheap {
namespace {

constexpr int kStreamType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kKeepaliveProbes = 4;
constexpr auto kFullBacklogPause = std::chrono::milliseconds{2};
constexpr std::array<std::uint8_t, 12> kMappedIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

struct alignas(cmsghdr) RightsBuffer {
  std::array<char, CMSG_SPACE(kMaxPassedDescriptors * sizeof(int))> bytes{};
};

template <typename Native>
Native native(const SocketAddress& address) {
  Native result{};
  std::memcpy(&result, &address.storage, sizeof result);
  return result;
}

SocketAddress address_from(const void* native_address, std::size_t length) {
  SocketAddress address{.length = static_cast<socklen_t>(length)};
  std::memcpy(&address.storage, native_address, length);
  return address;
}

bool is_mapped_ipv4(std::span<const std::uint8_t> ip) {
  return std::ranges::equal(ip.first(kMappedIpv4Prefix.size()), kMappedIpv4Prefix);
}

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

Result<std::vector<SocketAddress>> resolve_path(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return Status{Error::kInvalid, format_text("a socket's path takes 1 to %zu bytes; choose a shorter one",
                                               sizeof address.sun_path - 1)};
  }
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';
  return std::vector{address_from(&address, offsetof(sockaddr_un, sun_path) + path.size())};
}

Result<std::vector<SocketAddress>> resolve_host(const std::string& host, std::uint16_t port) {
  // getaddrinfo reads the program's environment and locale, so the usual case stays out of it.
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
  if (::inet_pton(AF_INET, host.c_str(), &ipv4.sin_addr) == 1) {
    return std::vector{address_from(&ipv4, sizeof ipv4)};
  }
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); code != 0) {
    return Status{Error::kUnreachable,
                  format_text("cannot look up %s: %s", host.c_str(), ::gai_strerror(code))};
  }
  std::vector<SocketAddress> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    addresses.push_back(address_from(each->ai_addr, each->ai_addrlen));
  }
  ::freeaddrinfo(found);
  return addresses;
}

Result<Descriptor> open_socket(const SocketAddress& address) {
  Result<Descriptor> socket = own_descriptor(::socket(address.family(), kStreamType, 0), "open a socket");
  // Accepted sockets inherit this from their listener.
  if (socket.ok() && address.family() != AF_UNIX) set_option(socket->get(), IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

// Returns an errno value.
int finish_connecting(int socket, const SocketAddress& address, Instant deadline) {
  while (::connect(socket, address.get(), address.length) != 0) {
    if (errno == EINPROGRESS) {
      if (!wait_for(socket, POLLOUT, deadline)) return ETIMEDOUT;
      int result = 0;
      socklen_t length = sizeof result;
      return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &result, &length) == 0 ? result : errno;
    }
    // A Unix listener with a full backlog offers nothing to wait on.
    if (errno != EAGAIN) return errno;
    if (monotonic_now() >= deadline) return ETIMEDOUT;
    wait_for(-1, 0, deadline_in(kFullBacklogPause));
  }
  return 0;
}

}  // namespace

bool SocketAddress::is_loopback() const {
  if (family() == AF_UNIX) return true;
  const auto bytes = ip();
  if (is_mapped_ipv4(bytes)) return bytes[kMappedIpv4Prefix.size()] == IN_LOOPBACKNET;
  return std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

bool SocketAddress::is_ipv4() const { return family() != AF_UNIX && is_mapped_ipv4(ip()); }

std::uint16_t SocketAddress::port() const {
  return ntohs(family() == AF_INET6 ? native<sockaddr_in6>(*this).sin6_port
                                    : native<sockaddr_in>(*this).sin_port);
}

std::array<std::uint8_t, 16> SocketAddress::ip() const {
  std::array<std::uint8_t, 16> bytes{};
  if (family() == AF_INET6) {
    const in6_addr address = native<sockaddr_in6>(*this).sin6_addr;
    std::memcpy(bytes.data(), &address, sizeof address);
  } else {
    const in_addr address = native<sockaddr_in>(*this).sin_addr;
    std::memcpy(std::ranges::copy(kMappedIpv4Prefix, bytes.data()).out, &address, sizeof address);
  }
  return bytes;
}

std::string SocketAddress::ip_text() const {
  const auto bytes = ip();
  const std::size_t skipped = is_mapped_ipv4(bytes) ? kMappedIpv4Prefix.size() : 0;
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(skipped > 0 ? AF_INET : AF_INET6, &bytes[skipped], text.data(), text.size());
  return text.data();
}

bool SocketAddress::is_wildcard() const { return ip_text() == "0.0.0.0" || ip_text() == "::"; }

Result<std::vector<SocketAddress>> resolve(const NodeUrl& url) {
  return url.scheme == Scheme::kShm ? resolve_path(url.path) : resolve_host(url.host, url.port);
}

SocketAddress local_address(int socket) {
  SocketAddress address{.length = sizeof(sockaddr_storage)};
  ::getsockname(socket, address.get(), &address.length);
  return address;
}

SocketAddress peer_address(int socket) {
  SocketAddress address{.length = sizeof(sockaddr_storage)};
  ::getpeername(socket, address.get(), &address.length);
  return address;
}

ucred peer_credentials(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t length = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length);
  return peer;
}

Result<Descriptor> connect_to(const SocketAddress& address, Instant deadline) {
  Result<Descriptor> socket = open_socket(address);
  if (!socket.ok()) return socket;
  const int failure = finish_connecting(socket->get(), address, deadline);
  if (failure != 0) return Status{Error::kUnreachable, describe_errno(failure)};
  return socket;
}

Result<Descriptor> listen_on(const SocketAddress& address) {
  Result<Descriptor> socket = open_socket(address);
  if (!socket.ok()) return socket;
  set_option(socket->get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket->get(), address.get(), address.length) != 0 || ::listen(socket->get(), SOMAXCONN) != 0) {
    return Status{errno == EADDRINUSE ? Error::kExists : Error::kSystem, describe_errno(errno)};
  }
  return socket;
}

Descriptor accept_from(int listener) {
  return Descriptor{::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

Result<std::pair<Descriptor, Descriptor>> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, kStreamType, 0, ends.data()) != 0) return system_failure("open a socket pair");
  return std::pair{Descriptor{ends[0]}, Descriptor{ends[1]}};
}

void detect_dead_peer(int socket, Duration patience) {
  constexpr std::int64_t kLongestIntervalSeconds = 5;
  const std::int64_t seconds = std::chrono::duration_cast<std::chrono::seconds>(patience).count();
  const auto interval =
      static_cast<int>(std::clamp<std::int64_t>(seconds / kKeepaliveProbes, 1, kLongestIntervalSeconds));
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, interval * kKeepaliveProbes * 1000);
}

ssize_t send_with_descriptors(int socket, std::span<const std::byte> bytes,
                              std::span<const Descriptor> passed) {
  CHECK(passed.size() <= kMaxPassedDescriptors);
  iovec data{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  RightsBuffer rights;
  if (!passed.empty()) {
    std::array<int, kMaxPassedDescriptors> numbers{};
    std::ranges::transform(passed, numbers.begin(), &Descriptor::get);
    const std::size_t length = passed.size() * sizeof(int);
    message.msg_control = rights.bytes.data();
    message.msg_controllen = CMSG_SPACE(length);
    auto* const header = reinterpret_cast<cmsghdr*>(rights.bytes.data());
    header->cmsg_len = CMSG_LEN(length);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), numbers.data(), length);
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t receive_with_descriptors(int socket, std::span<std::byte> bytes, std::vector<Descriptor>& passed) {
  iovec data{bytes.data(), bytes.size()};
  RightsBuffer rights;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = rights.bytes.data(),
                 .msg_controllen = rights.bytes.size()};
  const ssize_t received = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  const cmsghdr* const header = received > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header == nullptr || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
    return received;
  std::array<int, kMaxPassedDescriptors> numbers{};
  const std::size_t length = header->cmsg_len - CMSG_LEN(0);
  std::memcpy(numbers.data(), CMSG_DATA(header), length);
  for (const int number : std::span{numbers}.first(length / sizeof(int))) passed.emplace_back(number);
  return received;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace farheap
