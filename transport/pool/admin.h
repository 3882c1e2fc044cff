// A pool as an operator meets it: founding it, reading its log, and asking its leader for changes.
// Calls block, each within a deadline. One thread at a time.
#pragma once

#include <map>

#include "transport/pool/connection.h"

namespace farheap {

// For finding a leader and getting its answer.
inline constexpr Duration kAdminTimeout = std::chrono::seconds{20};

class PoolAdmin {
 public:
  // Through the first of `seeds` that is a member.
  static Result<PoolAdmin> connect(const std::vector<NodeUrl>& seeds, const PoolKeys& keys);

  // Founds a pool from running nodes that are in none, and returns once its log has made a decision.
  static Result<PoolAdmin> found(const std::vector<NodeUrl>& urls, const PoolKeys& keys);

  PoolAdmin(Membership known, const PoolKeys& keys) : known_(std::move(known)), keys_(keys) {}

  // The newest version that any call has met.
  const Membership& known() const { return known_; }
  const PoolKeys& keys() const { return keys_; }

  // Returns once the change is decided.
  Status decide(const Change& change);

  // Returns once, besides, any former acceptor can be stopped.
  Status change(const Change& change);

  // Brings `known` up to date from the acceptors' logs, with no more rights than a paging client has.
  // False if no majority of them could be read.
  bool read_log();

  // The session stays this object's, and is void after the next call.
  Result<Session*> session_with(const Member& member);

  // The member at `url`, however that is spelt.
  Result<Member> find_member(const NodeUrl& url);

  // The statistics of each of `known().members`, asked for all at once. Nothing for one that is silent.
  std::vector<std::optional<NodeStats>> survey() const;

 private:
  void take_in(std::string_view bulletin);
  std::optional<Status> ask_acceptors(const Change& change, Status& obstacle);

  Membership known_;
  PoolKeys keys_;
  std::map<MemberId, std::unique_ptr<Session>> sessions_;
  MemberId last_leader_ = MemberId::kNone;
};

}  // namespace farheap
