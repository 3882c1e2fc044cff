#include "transport/pool/drain.h"

#include <thread>

#include "core/settings/quantities.h"
#include "transport/os/clock.h"
#include "transport/server/drain_report.h"

namespace farheap {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds{50};

// Clients move what fits, and may free the rest, so a lack of room counts only after a standstill this long.
constexpr Duration kRoomCheckInterval = std::chrono::seconds{2};

struct Sighting {
  NodeStats node;
  Holders holders;
};

Result<Sighting> look_at(PoolAdmin& admin, const Member& member) {
  const Result<Session*> session = admin.session_with(member);
  if (!session.ok()) return session.status();
  const Result<NodeStats> stats = (*session)->query_stats(deadline_in(kMemberTimeout));
  if (!stats.ok()) return stats.status();
  const Result<std::string> reply = ask(**session, HoldersRequest{});
  if (!reply.ok()) return reply.status();
  const Result<Holders> holders = decode_holders(*reply);
  if (!holders.ok()) return holders.status();
  return Sighting{*stats, *holders};
}

Status check_room(const PoolAdmin& admin, const Member& member, std::uint64_t needed_bytes) {
  std::uint64_t free_bytes = 0;
  for (const std::optional<NodeStats>& node : admin.survey()) {
    if (!node || node->draining || MemberId{node->incarnation} == member.id) continue;
    free_bytes += node->capacity_bytes - std::min(node->capacity_bytes, node->used_bytes);
  }
  if (free_bytes >= needed_bytes) return {};
  return {Error::kNoRoom, "the rest of the pool has no room: " + format_size(needed_bytes) +
                              " must still leave " + to_string(member.url) + " and the other members have " +
                              format_size(free_bytes) + " free; add a node with `farheap serve --join`"};
}

Status blame_holders(const Member& member, const Holders& holders, Duration patience) {
  const std::string names = list_clients(holders.named, holders.count);
  return {Error::kTimedOut, "nothing has left " + to_string(member.url) + " for " +
                                format_duration(patience) +
                                "; these clients do not answer, or find no other node for a copy: " + names +
                                "; continue or end them, or add a node"};
}

}  // namespace

Status await_drained(PoolAdmin& admin, const Member& member, Duration patience,
                     const std::function<bool(const Holders& left)>& go_on) {
  std::uint64_t last_bytes = UINT64_MAX;
  Instant moved_at;
  Instant next_room_check;
  for (;; std::this_thread::sleep_for(kLookInterval)) {
    const Result<Sighting> seen = look_at(admin, member);
    if (!seen.ok()) return seen.status();
    if (seen->node.draining && seen->node.used_bytes == 0) return {};
    if (!go_on(seen->holders)) return {Error::kDisconnected, "the drain was interrupted"};

    const Instant now = monotonic_now();
    if (seen->holders.bytes < last_bytes) {
      moved_at = now;
      next_room_check = now + std::min(kRoomCheckInterval, patience);
    }
    last_bytes = seen->holders.bytes;
    if (now >= next_room_check) {
      if (Status status = check_room(admin, member, seen->holders.bytes); !status.ok()) return status;
      next_room_check = now + kRoomCheckInterval;
    }
    if (now - moved_at < patience) continue;
    if (!seen->node.draining) {
      return {Error::kTimedOut, to_string(member.url) +
                                    " is not draining: the drain was cancelled, or the node "
                                    "cannot reach the pool's acceptors"};
    }
    if (seen->holders.count > 0) return blame_holders(member, seen->holders, patience);
    return {Error::kBusy,
            to_string(member.url) + " still holds " + format_size(seen->node.region_bytes) +
                " in named regions, which cannot be moved; have their programs close and remove them"};
  }
}

}  // namespace farheap
