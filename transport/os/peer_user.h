// Which user is at the other end of a TCP connection within this host. Any thread.
#pragma once

#include <sys/types.h>

#include <optional>

namespace farheap {

// The user who made the peer's socket. Nothing if the peer has closed it or is in another network namespace,
// or if this process has no descriptor left, in which case errno says so.
std::optional<uid_t> tcp_peer_user(int socket);

// The two ways that it tries. The first needs the kernel's tcp_diag module; the second reads a list of every
// socket, which is slower.
std::optional<uid_t> tcp_peer_user_by_netlink(int socket);
std::optional<uid_t> tcp_peer_user_by_proc(int socket);

}  // namespace farheap
