#include "transport/pool/member.h"

#include <algorithm>
#include <utility>

#include "transport/os/socket.h"
#include "transport/pool/admin.h"

namespace farheap {
namespace {

bool is_wildcard(const std::string& host) { return host.empty() || host == "0.0.0.0" || host == "::"; }

bool is_loopback(const NodeUrl& url) {
  const Result<std::vector<SocketAddress>> addresses = resolve(url);
  return addresses.ok() && addresses->front().is_loopback();
}

}  // namespace

PoolMember::PoolMember(Node& node, const PoolKeys& keys)
    : node_(node), keys_(keys), self_(MemberId{node.stats().incarnation}) {
  node_.set_extension(this);
}

Result<NodeUrl> PoolMember::own_url(const Membership& pool) const {
  const NodeUrl& model = pool.members.front().url;
  for (NodeUrl url : node_.urls()) {
    if (url.scheme != model.scheme) continue;
    if (is_wildcard(url.host)) {
      url.host = node_.stats().host;
    } else if (is_loopback(url) && !is_loopback(model)) {
      return Status{Error::kInvalid, "the pool's members cannot reach " + to_string(url) +
                                         "; give a --listen address that they can"};
    }
    return url;
  }
  return Status{Error::kInvalid,
                "the pool's members have addresses like " + to_string(model) +
                    ", and its log takes atomics from the NIC or from CPUs, never both; add a "
                    "--listen address of that kind"};
}

Status PoolMember::join(const std::vector<NodeUrl>& seeds, const std::optional<NodeUrl>& advertised) {
  // This node listens already but does not answer yet, so it must not wait for itself.
  std::vector<NodeUrl> others = seeds;
  std::erase_if(others, [&](const NodeUrl& seed) {
    return seed == advertised || std::ranges::find(node_.urls(), seed) != node_.urls().end();
  });
  if (others.empty())
    return {Error::kInvalid, "--join names only this node; name a running member of the pool"};
  Result<PoolAdmin> admin = PoolAdmin::connect(others, keys_);
  if (!admin.ok()) return admin.status();
  const Result<NodeUrl> url = advertised ? *advertised : own_url(admin->known());
  if (!url.ok()) return url.status();
  const Member self = as_member(*url, node_.stats());
  if (Status status = admin->decide({Change::Kind::kJoin, self}); !status.ok()) return status;
  return enter(admin->known());
}

Status PoolMember::enter(const Membership& membership) {
  if (replica_) {
    if (replica_->known().pool_id != membership.pool_id) {
      return {Error::kExists, "it belongs to another pool; restart it to make it forget that one"};
    }
    replica_->learn(membership);
    return {};
  }
  if (membership.find(self_) == nullptr) return {Error::kNotFound, "it is not a member of that pool"};
  Result<std::unique_ptr<ReplicaThread>> started = ReplicaThread::start(node_, keys_, membership);
  if (!started.ok()) return started.status();
  replica_ = std::move(*started);
  return {};
}

void PoolMember::on_request(RequestId id, std::uint64_t session, bool from_admin, std::string_view bytes) {
  if (!from_admin) {
    return node_.reply(
        id, Status{Error::kDenied, "changing the pool takes its admin key; give --admin-key-file"});
  }
  Result<PoolRequest> request = decode_request(bytes);
  if (!request.ok()) return node_.reply(id, request.status());
  if (Change* change = std::get_if<Change>(&*request); change != nullptr && replica_) {
    return replica_->submit(id, std::move(*change));
  }
  node_.reply(id, answer(session, *request));
}

Result<std::string> PoolMember::answer(std::uint64_t session, const PoolRequest& request) {
  if (const auto* introduction = std::get_if<Introduction>(&request)) {
    if (Status status = enter(introduction->membership); !status.ok()) return status;
    return std::string{};
  }
  // kBusy, since a founder or a joiner may hear of its pool a moment after the others.
  if (!replica_) return Status{Error::kBusy, "it is in no pool"};
  if (const auto* wish = std::get_if<LaneRequest>(&request)) {
    const std::optional<std::uint32_t> lane = lanes_.lend(session, wish->preferred, replica_->own_log_head());
    if (!lane) return Status{Error::kBusy, format_text("all %zu lanes of its log are in use", kLogLanes)};
    return std::string(1, static_cast<char>(*lane));
  }
  return encode_holders(node_.clients());
}

bool PoolMember::on_terminate() {
  if (!replica_) return false;
  replica_->drain_for_good();
  departure_.emplace(node_, replica_->known(), keys_);
  return true;
}

}  // namespace farheap
