// Stream sockets, TCP and Unix. All are non-blocking and closed on exec. Any thread.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/units.h"
#include "core/settings/node_url.h"
#include "transport/os/descriptor.h"

namespace farheap {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = 0;

  int family() const { return storage.ss_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  // True for a Unix socket too.
  bool is_loopback() const;
  // True for one that is mapped into IPv6 too.
  bool is_ipv4() const;
  std::uint16_t port() const;
  // In IPv6 form, with an IPv4 address mapped into it.
  std::array<std::uint8_t, 16> ip() const;
  std::string ip_text() const;
  bool is_wildcard() const;
};

// At least one address. A host that is not numeric is looked up, which may block and load libraries.
Result<std::vector<SocketAddress>> resolve(const NodeUrl& url);

SocketAddress local_address(int socket);
SocketAddress peer_address(int socket);

// Who is at the other end of a Unix socket. The user is -1 if the kernel does not say.
ucred peer_credentials(int socket);

// The message of a failure gives the reason alone; the caller knows whom it was calling.
Result<Descriptor> connect_to(const SocketAddress& address, Instant deadline);
Result<Descriptor> listen_on(const SocketAddress& address);

// Invalid, with errno set, if nobody is waiting or this process has no descriptor left.
Descriptor accept_from(int listener);

Result<std::pair<Descriptor, Descriptor>> socket_pair();

// Makes the kernel probe an idle TCP peer, and break the connection once its host has been silent for
// about `patience`, taken as 4 to 20 seconds. A process that is merely stopped still answers.
void detect_dead_peer(int socket, Duration patience);

inline constexpr std::size_t kMaxPassedDescriptors = 4;

// send(2) and recv(2) that also pass descriptors over a Unix socket. Neither blocks nor raises SIGPIPE.
ssize_t send_with_descriptors(int socket, std::span<const std::byte> bytes,
                              std::span<const Descriptor> passed);
ssize_t receive_with_descriptors(int socket, std::span<std::byte> bytes, std::vector<Descriptor>& passed);

// Whether the call that has just failed on a socket may simply be made again later.
bool would_block();

}  // namespace farheap
