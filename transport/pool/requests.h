// The two-sided messages of a pool: set-up and administration. None is part of a decision or of a change
// of leader, and all need the admin key where members have one. Any thread.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/pool/change.h"
#include "transport/server/node.h"

namespace farheap {

inline constexpr const char* kLogRegionName = "pool/log";

// A decided version. A node in no pool enters this one, if it is listed. The reply is empty.
struct Introduction {
  Membership membership;
};

// The reply is one byte: the lane of the member's log that is lent to this session.
struct LaneRequest {
  std::uint8_t preferred = 0;
};

// The reply lists the clients that hold slabs on the member.
struct HoldersRequest {};

// The reply to a Change is a version that includes it.
using PoolRequest = std::variant<Introduction, LaneRequest, HoldersRequest, Change>;

std::string encode_request(const PoolRequest& request);
Result<PoolRequest> decode_request(std::string_view bytes);

// A version, as a bulletin or a reply.
std::string to_bulletin(const Membership& membership);
Result<Membership> from_bulletin(std::string_view bulletin);

struct Holders {
  static constexpr std::size_t kMaxNamed = 8;

  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  std::vector<ClientInfo> named;
};

std::string encode_holders(const std::vector<ClientInfo>& clients);
Result<Holders> decode_holders(std::string_view bytes);

}  // namespace farheap
