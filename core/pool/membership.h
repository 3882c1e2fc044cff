// What a pool's log decides: who is in the pool, in what state, and who votes on the next version.
// Every version is whole, so the newest is all that anybody needs, and older log slots can be reused.
// Plain values: any thread.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/settings/node_url.h"

namespace farheap {

// Drawn at random each time a node starts, so that a restarted node is never taken for its former self.
enum class MemberId : std::uint64_t { kNone = 0 };

inline constexpr std::size_t kMaxMembers = 64;
inline constexpr std::size_t kMaxAcceptors = 5;
inline constexpr std::size_t kMaxMembershipBytes = 8000;  // Encoded.

enum class MemberState : std::uint8_t {
  kActive,
  kDraining,
  kRemoved,  // Listed for one version only, since it may be a voter of that version.
};

struct Member {
  MemberId id = MemberId::kNone;
  NodeUrl url;
  std::string host;  // Members with the same host fail together.
  std::uint64_t capacity_bytes = 0;
  MemberState state = MemberState::kActive;
  bool dead = false;  // The leader does not hear from it. Only advice: it may be heard again.

  bool operator==(const Member&) const = default;
};

struct Membership {
  std::uint64_t pool_id = 0;  // Zero outside a pool.
  std::uint32_t version = 0;  // The log slot that holds it.
  std::uint8_t acceptors_wanted = 0;
  std::vector<MemberId> voters;     // The acceptors of this version's slot. None for the founding version.
  std::vector<MemberId> acceptors;  // Those of the next slot, in order of succession to the lead.
  std::vector<Member> members;

  const Member* find(MemberId id) const;
  const Member* find(const NodeUrl& url) const;  // Never a removed member.
  std::vector<Member> members_of(std::span<const MemberId> ids) const;
  bool is_acceptor(MemberId id) const;

  // The acceptors hold this version themselves, so that former acceptors are no longer needed.
  bool settled() const;

  bool operator==(const Membership&) const = default;
};

constexpr std::size_t majority_of(std::size_t voters) { return voters / 2 + 1; }

// "active", "draining", "dead" or "removed".
const char* describe(const Member& member);

std::vector<std::byte> encode(const Membership& membership);

// Checks everything: the bytes come from a peer.
Result<Membership> decode_membership(std::span<const std::byte> bytes);

class FieldReader;
class FieldWriter;
void write_member(FieldWriter& writer, const Member& member);
std::optional<Member> read_member(FieldReader& reader);

}  // namespace farheap
