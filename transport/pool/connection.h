// Connecting to a member of a pool, and to its log. These calls block, on any thread.
#pragma once

#include <memory>
#include <optional>

#include "core/pool/acceptor_link.h"
#include "transport/client/session/session.h"
#include "transport/pool/requests.h"

namespace farheap {

// For connecting, and for any request that a member answers by itself.
inline constexpr Duration kMemberTimeout = std::chrono::seconds{3};

struct PoolKeys {
  std::optional<Key> key;
  std::optional<Key> admin_key;
};

// A session that holds no memory and ends with its connection.
Result<std::unique_ptr<Session>> connect_to_node(const NodeUrl& url, const PoolKeys& keys);

// Likewise, but kNotFound if another node has taken the member's address.
Result<std::unique_ptr<Session>> connect_to_member(const Member& member, const PoolKeys& keys);

// The node behind `stats`, as a pool lists it.
Member as_member(const NodeUrl& url, const NodeStats& stats);

Result<std::string> ask(Session& session, const PoolRequest& request, Duration timeout = kMemberTimeout);

// With `preferred_lane` the link can propose, which takes the admin key. Without, it only reads.
// Destroy it before the session.
Result<std::unique_ptr<AcceptorLink>> open_log(Session& session, std::optional<std::uint8_t> preferred_lane);

}  // namespace farheap
