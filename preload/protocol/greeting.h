// How a helper joins the agent, over a Unix socket of packets: Hello, Offer, Ready, Welcome. After that a
// byte either way means "look at the shared block". Nothing here uses libc, so the helper may call it.
#pragma once

#include <sys/socket.h>

#include <array>
#include <climits>
#include <cstddef>
#include <span>

#include "core/settings/settings.h"
#include "core/stats/published.h"
#include "preload/protocol/shared_block.h"
#include "transport/host/raw_call.h"

namespace farheap {

// The agent is started with its listening socket as this descriptor.
inline constexpr int kAgentListener = 3;

struct Hello {
  enum class Purpose : std::uint32_t {
    kJoin,       // Only this one comes with a `Profile`, and only from the agent's own user.
    kForkChild,  // The ticket is what the parent was given for it.
    kReturn,     // A new helper for a process whose exec failed.
    kListen,     // Not a helper: passes a listening socket in another network namespace.
  };

  Purpose purpose = Purpose::kJoin;
  Ticket ticket{};
  pid_t program_id = 0;  // As the program itself knows it.
};

// The settings that may differ between the processes of one agent. A fork child has its parent's.
struct Profile {
  Page area = 0;
  std::uint64_t local_bytes = 0;
  std::uint32_t route = 0;  // An EvictionRoute.
  std::array<char, PublishedStats::kMaxCommandBytes> command{};
  std::array<char, PATH_MAX> report_file{};
  std::array<char, PATH_MAX> log_file{};
};

struct FirstHello {
  Hello hello;
  Profile profile;
};

// The descriptors that an Offer can pass, in order.
enum class Offered : std::uint8_t {
  kBlock,
  kStatistics,
  kJobStatistics,
  kLimitPipe,
  kLifelineWatched,  // The kernel kills the program once every kLifelineHeld is closed.
  kLifelineHeld,
  kTripwire,    // A pipe that only the agent holds open.
  kHoldingOut,  // The two ends of a pipe that is the helper's alone.
  kHoldingIn,
  kStatus,
  kMaps,  // These five are for a helper that could not open them itself.
  kPagemap,
  kMemory,
  kDevice,
  kFaults,
  kCount,
};
using OfferedDescriptors = std::array<int, static_cast<std::size_t>(Offered::kCount)>;

inline constexpr std::size_t kHoldingPages = 64;

// An Offer, or a Welcome.
struct Reply {
  std::uint32_t passed = 0;         // A bit for each Offered.
  std::array<char, 252> refusal{};  // Empty, or why not.
};

// Passes the process's userfaultfd, and then its maps and smaps if the agent could not open those.
struct Ready {
  std::uint32_t can_move = 0;
  std::uint32_t can_copy = 0;
  std::uint32_t can_protect_pinned = 0;
};

// Both give the kernel's own result, and never raise SIGPIPE.
inline long send_packet(int socket, const void* bytes, std::size_t size, std::span<const int> passed = {}) {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(OfferedDescriptors))> control{};
  iovec content{const_cast<void*>(bytes), size};
  msghdr message{.msg_iov = &content, .msg_iovlen = 1};
  if (!passed.empty()) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(passed.size_bytes());
    auto* const header = reinterpret_cast<cmsghdr*>(control.data());
    *header = {.cmsg_len = CMSG_LEN(passed.size_bytes()), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    int* number = reinterpret_cast<int*>(CMSG_DATA(header));
    for (const int descriptor : passed) *number++ = descriptor;
  }
  return raw::call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
}

// Fills `passed` from its start, and the rest of it with -1.
inline long receive_packet(int socket, void* bytes, std::size_t size, OfferedDescriptors& passed) {
  alignas(cmsghdr) std::array<std::byte, CMSG_LEN(sizeof passed)> control{};
  iovec content{bytes, size};
  msghdr message{
      .msg_iov = &content, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const long result = raw::call(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
  const auto* const header = reinterpret_cast<const cmsghdr*>(control.data());
  const std::size_t count =
      header->cmsg_type == SCM_RIGHTS ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
  for (std::size_t index = 0; index < passed.size(); ++index)
    passed[index] = index < count ? reinterpret_cast<const int*>(CMSG_DATA(header))[index] : -1;
  return result;
}

}  // namespace farheap
