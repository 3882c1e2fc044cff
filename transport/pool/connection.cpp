#include "transport/pool/connection.h"

#include "transport/os/clock.h"

namespace farheap {

Result<std::unique_ptr<Session>> connect_to_node(const NodeUrl& url, const PoolKeys& keys) {
  const SessionOptions options{.key = keys.key,
                               .admin_key = keys.admin_key,
                               .hold = Duration::zero(),
                               .name = "pool",
                               .observer = true};
  return Session::connect(url, options, deadline_in(kMemberTimeout));
}

Result<std::unique_ptr<Session>> connect_to_member(const Member& member, const PoolKeys& keys) {
  Result<std::unique_ptr<Session>> session = connect_to_node(member.url, keys);
  if (session.ok() && MemberId{(*session)->node().incarnation} != member.id) {
    return Status{Error::kNotFound,
                  to_string(member.url) + " has restarted, and is no longer that member of the pool"};
  }
  return session;
}

Member as_member(const NodeUrl& url, const NodeStats& stats) {
  return {.id = MemberId{stats.incarnation},
          .url = url,
          .host = stats.host,
          .capacity_bytes = stats.capacity_bytes};
}

Result<std::string> ask(Session& session, const PoolRequest& request, Duration timeout) {
  return session.ask_extension(encode_request(request), deadline_in(timeout));
}

Result<std::unique_ptr<AcceptorLink>> open_log(Session& session, std::optional<std::uint8_t> preferred_lane) {
  std::optional<std::uint32_t> lane;
  if (preferred_lane) {
    const Result<std::string> reply = ask(session, LaneRequest{*preferred_lane});
    if (!reply.ok()) return reply.status();
    if (reply->size() != 1)
      return Status{Error::kMalformed, to_string(session.url()) + " lent no lane of its log"};
    lane = static_cast<std::uint8_t>(reply->front());
  }
  const Result<OpenedRegion> log =
      session.open_region({.name = kLogRegionName, .read_only = !lane}, deadline_in(kMemberTimeout));
  if (!log.ok()) return log.status();
  Result<std::unique_ptr<Channel>> channel = session.open_channel(deadline_in(kMemberTimeout));
  if (!channel.ok()) return channel.status();
  return AcceptorLink::create(std::move(*channel), log->area, lane);
}

}  // namespace farheap
