#include "core/pool/membership.h"

#include <algorithm>

#include "core/pool/fields.h"

namespace farheap {
namespace {

constexpr std::uint8_t kFormatVersion = 1;

void write_ids(FieldWriter& writer, const std::vector<MemberId>& ids) {
  writer.put(static_cast<std::uint8_t>(ids.size()));
  for (const MemberId id : ids) writer.put(id);
}

std::vector<MemberId> read_ids(FieldReader& reader) {
  std::vector<MemberId> ids(reader.get<std::uint8_t>());
  for (MemberId& id : ids) id = reader.get<MemberId>();
  return ids;
}

bool are_distinct_members(const Membership& membership, const std::vector<MemberId>& ids) {
  return ids.size() <= membership.acceptors_wanted && std::ranges::all_of(ids, [&](MemberId id) {
           return membership.find(id) != nullptr && std::ranges::count(ids, id) == 1;
         });
}

bool is_coherent(const Membership& membership) {
  const auto is_removed_acceptor = [&](const Member& member) {
    return member.state == MemberState::kRemoved && membership.is_acceptor(member.id);
  };
  return membership.pool_id != 0 && membership.version != 0 && membership.acceptors_wanted <= kMaxAcceptors &&
         !membership.acceptors.empty() && are_distinct_members(membership, membership.acceptors) &&
         are_distinct_members(membership, membership.voters) &&
         std::ranges::none_of(membership.members, is_removed_acceptor);
}

}  // namespace

const Member* Membership::find(MemberId id) const {
  const auto found = std::ranges::find(members, id, &Member::id);
  return found == members.end() ? nullptr : &*found;
}

const Member* Membership::find(const NodeUrl& url) const {
  const auto found = std::ranges::find_if(members, [&](const Member& member) {
    return member.url == url && member.state != MemberState::kRemoved;
  });
  return found == members.end() ? nullptr : &*found;
}

std::vector<Member> Membership::members_of(std::span<const MemberId> ids) const {
  std::vector<Member> found;
  found.reserve(ids.size());
  for (const MemberId id : ids) {
    const Member* member = find(id);
    CHECK(member != nullptr);
    found.push_back(*member);
  }
  return found;
}

bool Membership::is_acceptor(MemberId id) const {
  return std::ranges::find(acceptors, id) != acceptors.end();
}

bool Membership::settled() const { return std::ranges::is_permutation(voters, acceptors); }

const char* describe(const Member& member) {
  if (member.state == MemberState::kRemoved) return "removed";
  if (member.dead) return "dead";
  return member.state == MemberState::kDraining ? "draining" : "active";
}

void write_member(FieldWriter& writer, const Member& member) {
  writer.put(member.id);
  writer.put(member.url.scheme);
  writer.put_text(member.url.host);
  writer.put(member.url.port);
  writer.put_text(member.host);
  writer.put(member.capacity_bytes);
  writer.put(member.state);
  writer.put(static_cast<std::uint8_t>(member.dead));
}

std::optional<Member> read_member(FieldReader& reader) {
  Member member;
  member.id = reader.get<MemberId>();
  member.url.scheme = reader.get<Scheme>();
  member.url.host = reader.get_text();
  member.url.port = reader.get<std::uint16_t>();
  member.host = reader.get_text();
  member.capacity_bytes = reader.get<std::uint64_t>();
  member.state = reader.get<MemberState>();
  member.dead = reader.get<std::uint8_t>() != 0;
  const bool networked = member.url.scheme == Scheme::kTcp || member.url.scheme == Scheme::kRdma;
  if (reader.overran() || !networked || member.state > MemberState::kRemoved) return std::nullopt;
  return member;
}

std::vector<std::byte> encode(const Membership& membership) {
  FieldWriter writer;
  writer.put(kFormatVersion);
  writer.put(membership.pool_id);
  writer.put(membership.version);
  writer.put(membership.acceptors_wanted);
  write_ids(writer, membership.voters);
  write_ids(writer, membership.acceptors);
  writer.put(static_cast<std::uint8_t>(membership.members.size()));
  for (const Member& member : membership.members) write_member(writer, member);
  return writer.take();
}

Result<Membership> decode_membership(std::span<const std::byte> bytes) {
  const auto malformed = [] {
    return Status{Error::kMalformed, "a node sent a malformed list of pool members"};
  };
  FieldReader reader{bytes};
  const auto format = reader.get<std::uint8_t>();
  if (reader.overran() || bytes.size() > kMaxMembershipBytes) return malformed();
  if (format != kFormatVersion) {
    return Status{Error::kVersion,
                  format_text("the pool's log has format %u and this farheap reads format %u; "
                              "run the same version of farheap on every host",
                              format, kFormatVersion)};
  }
  Membership membership;
  membership.pool_id = reader.get<std::uint64_t>();
  membership.version = reader.get<std::uint32_t>();
  membership.acceptors_wanted = reader.get<std::uint8_t>();
  membership.voters = read_ids(reader);
  membership.acceptors = read_ids(reader);
  for (unsigned left = reader.get<std::uint8_t>(); left > 0; --left) {
    std::optional<Member> member = read_member(reader);
    if (!member || member->id == MemberId::kNone || membership.find(member->id) != nullptr)
      return malformed();
    membership.members.push_back(std::move(*member));
  }
  if (!reader.read_exactly() || !is_coherent(membership)) return malformed();
  return membership;
}

}  // namespace farheap
