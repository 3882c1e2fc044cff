#include "core/pool/change.h"

#include <algorithm>

#include "core/pool/log_layout.h"

namespace farheap {
namespace {

// Leaves room for the lists of voters and acceptors to grow, so that only a join can be refused for size.
constexpr std::size_t kMaxBytesAtJoin = kMaxMembershipBytes - 2 * kMaxAcceptors * sizeof(MemberId);

bool can_vote(const Member& member) { return member.state == MemberState::kActive && !member.dead; }

Status add_member(Membership& pool, const Member& joiner) {
  const std::string url = to_string(joiner.url);
  if (joiner.url.scheme == Scheme::kShm) {
    return {Error::kUnsupported,
            url + " can be reached only from its own host; give a tcp:// or rdma:// address"};
  }
  if (!pool.members.empty() && joiner.url.scheme != pool.members.front().url.scheme) {
    return {Error::kInvalid, url + " and " + to_string(pool.members.front().url) +
                                 " use different transports, and a pool's log takes atomics from the NIC or "
                                 "from CPUs, never both; give every member the same kind of address"};
  }
  std::size_t staying = 0;
  for (Member& member : pool.members) {
    if (member.url == joiner.url) member.state = MemberState::kRemoved;
    if (member.state != MemberState::kRemoved) ++staying;
  }
  pool.members.push_back({joiner.id, joiner.url, joiner.host, joiner.capacity_bytes});
  if (staying == kMaxMembers || encode(pool).size() > kMaxBytesAtJoin) {
    return {Error::kNoRoom,
            format_text("the pool has no place for %s: it lists at most %zu members in %zu bytes; "
                        "remove a member, or found a second pool",
                        url.c_str(), kMaxMembers, kMaxMembershipBytes)};
  }
  return {};
}

Status apply_change(Membership& pool, const Change& change) {
  using enum Change::Kind;
  if (change.kind == kRefresh) return {};
  const auto member = std::ranges::find(pool.members, change.member.id, &Member::id);
  if (member == pool.members.end()) {
    if (change.kind == kJoin) return add_member(pool, change.member);
    if (change.kind == kRemove) return {};
    return {Error::kNotFound, to_string(change.member.url) + " is not a member of the pool"};
  }
  if (change.kind == kDrain) member->state = MemberState::kDraining;
  if (change.kind == kReactivate) member->state = MemberState::kActive;
  if (change.kind == kRemove) member->state = MemberState::kRemoved;
  return {};
}

// The member best fit to become an acceptor: on a host that has none yet, if there is such. It must have
// been heard, or a node that joins under a wrong address could cost the pool its majority.
const Member* best_spare(const Membership& pool, const std::vector<MemberId>& heard) {
  const Member* best = nullptr;
  for (const Member& member : pool.members) {
    if (!can_vote(member) || pool.is_acceptor(member.id) || std::ranges::count(heard, member.id) == 0)
      continue;
    const auto shares_host = [&](MemberId id) { return pool.find(id)->host == member.host; };
    if (std::ranges::none_of(pool.acceptors, shares_host)) return &member;
    if (best == nullptr) best = &member;
  }
  return best;
}

// Any choice is safe, since each slot has its own voters. This one keeps a live majority, keeps the order
// of succession, and lets a draining member stop without weakening the rest.
void choose_acceptors(Membership& pool, const std::vector<MemberId>& heard) {
  const std::vector<MemberId> former = pool.acceptors;
  std::erase_if(pool.acceptors, [&](MemberId id) { return !can_vote(*pool.find(id)); });
  while (pool.acceptors.size() < pool.acceptors_wanted) {
    const Member* spare = best_spare(pool, heard);
    if (spare == nullptr) break;
    pool.acceptors.push_back(spare->id);
  }
  // A dead acceptor that nobody can replace stays, since it may return, unless it would cost the majority.
  const std::size_t live = pool.acceptors.size();
  for (const MemberId id : former) {
    const Member& member = *pool.find(id);
    const std::size_t size = pool.acceptors.size() + 1;
    if (member.dead && member.state == MemberState::kActive && size <= pool.acceptors_wanted &&
        live >= majority_of(size)) {
      pool.acceptors.push_back(id);
    }
  }
  // When nobody is fit, whoever is left keeps the log.
  for (const Member& member : pool.members) {
    if (pool.acceptors.empty() && member.state != MemberState::kRemoved && !member.dead) {
      pool.acceptors.push_back(member.id);
    }
  }
}

}  // namespace

Result<Membership> found_pool(std::uint64_t pool_id, const std::vector<Member>& founders) {
  if (founders.size() != 3 && founders.size() != 5) {
    return Status{
        Error::kInvalid,
        format_text("a pool is founded from three or five nodes, not %zu; add others afterwards with "
                    "`farheap serve --join`",
                    founders.size())};
  }
  Membership pool{
      .pool_id = pool_id, .version = 1, .acceptors_wanted = static_cast<std::uint8_t>(founders.size())};
  for (const Member& founder : founders) {
    if (const Member* same = pool.find(founder.id)) {
      return Status{Error::kInvalid, to_string(same->url) + " and " + to_string(founder.url) +
                                         " are the same node; name each node once"};
    }
    if (Status status = add_member(pool, founder); !status.ok()) return status;
    pool.acceptors.push_back(founder.id);
  }
  return pool;
}

Result<Membership> next_version(const Membership& current, const Change& change,
                                std::span<const Health> health) {
  CHECK(health.size() == current.members.size());
  if (current.version >= kMaxLogSlot) {
    return Status{Error::kNoRoom,
                  format_text("the pool has made its last possible decision, number %u; paging "
                              "goes on, but changes need a new pool",
                              kMaxLogSlot)};
  }
  Membership next = current;
  next.version = current.version + 1;
  next.voters = current.acceptors;
  std::vector<MemberId> heard;
  for (std::size_t index = 0; index < health.size(); ++index) {
    if (health[index] == Health::kAlive) heard.push_back(next.members[index].id);
    if (health[index] != Health::kUnknown) next.members[index].dead = health[index] == Health::kSilent;
  }
  std::erase_if(next.members, [](const Member& member) { return member.state == MemberState::kRemoved; });
  if (Status status = apply_change(next, change); !status.ok()) return status;
  choose_acceptors(next, heard);
  if (next.acceptors.empty()) {
    return Status{Error::kInvalid,
                  "that would leave the pool with no live member; to end the pool, stop its last node"};
  }
  return next;
}

}  // namespace farheap
