#include "transport/pool/admin.h"

#include <poll.h>

#include <algorithm>
#include <thread>

#include "core/pool/replica.h"
#include "transport/os/clock.h"
#include "transport/os/entropy.h"

namespace farheap {
namespace {

constexpr Duration kFirstRetryDelay = std::chrono::microseconds{50};
constexpr Duration kLongestRetryDelay = std::chrono::milliseconds{200};

// A log that moves on this often while it is read has a majority, whatever its newest version is.
constexpr int kMaxLogReadings = 4;

// Calls `visit(index)` for every index below `count`, each on a thread of its own.
template <typename Visit>
void in_parallel(std::size_t count, const Visit& visit) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (std::size_t index = 0; index < count; ++index) threads.emplace_back(visit, index);
  for (std::thread& thread : threads) thread.join();
}

// Read-only links to those acceptors of one version that answer.
class LogReaders final : public AcceptorLinks {
 public:
  LogReaders(const Membership& membership, const PoolKeys& keys) : readers_(membership.acceptors.size()) {
    const std::vector<Member> acceptors = membership.members_of(membership.acceptors);
    in_parallel(acceptors.size(), [&](std::size_t index) {
      Result<std::unique_ptr<Session>> session = connect_to_member(acceptors[index], keys);
      if (!session.ok()) return;
      Result<std::unique_ptr<AcceptorLink>> link = open_log(**session, std::nullopt);
      if (link.ok()) readers_[index] = {acceptors[index].id, std::move(*session), std::move(*link)};
    });
    std::erase_if(readers_, [](const Reader& reader) { return !reader.link; });
  }

  std::size_t size() const { return readers_.size(); }
  const std::string& bulletin(std::size_t index) const { return readers_[index].session->bulletin(); }

  AcceptorLink* link_to(const Member& member) override {
    const auto found = std::ranges::find(readers_, member.id, &Reader::id);
    return found == readers_.end() ? nullptr : found->link.get();
  }

  // Waits for some round to make progress. False if none is in flight, or at the deadline.
  bool wait(Instant deadline) {
    std::vector<pollfd> busy;
    bool ready = false;
    for (const Reader& reader : readers_) {
      if (reader.link->idle() || reader.link->broken()) continue;
      busy.push_back({.fd = reader.link->channel().descriptor(), .events = POLLIN});
      if (!reader.link->channel().arm()) ready = true;
    }
    const timespec timeout = time_until(deadline);
    if (!ready && (busy.empty() || ::ppoll(busy.data(), busy.size(), &timeout, nullptr) == 0)) return false;
    for (const Reader& reader : readers_) reader.link->poll();
    return true;
  }

 private:
  struct Reader {
    MemberId id = MemberId::kNone;
    std::unique_ptr<Session> session;
    std::unique_ptr<AcceptorLink> link;
  };

  std::vector<Reader> readers_;
};

}  // namespace

Result<PoolAdmin> PoolAdmin::connect(const std::vector<NodeUrl>& seeds, const PoolKeys& keys) {
  Status failure{Error::kInvalid, "name a member of the pool"};
  for (const NodeUrl& seed : seeds) {
    const Result<std::unique_ptr<Session>> session = connect_to_node(seed, keys);
    if (!session.ok()) {
      failure = session.status();
    } else if ((*session)->bulletin().empty()) {
      failure = {Error::kNotFound, to_string(seed) +
                                       " is in no pool; found one with `farheap pool init`, or start "
                                       "the node with --join"};
    } else {
      Result<Membership> known = from_bulletin((*session)->bulletin());
      if (known.ok()) return PoolAdmin{std::move(*known), keys};
      failure = known.status();
    }
  }
  return failure;
}

Result<PoolAdmin> PoolAdmin::found(const std::vector<NodeUrl>& urls, const PoolKeys& keys) {
  std::vector<std::unique_ptr<Session>> sessions;
  std::vector<Member> founders;
  for (const NodeUrl& url : urls) {
    Result<std::unique_ptr<Session>> session = connect_to_node(url, keys);
    if (!session.ok()) return session.status();
    if (!(*session)->bulletin().empty()) {
      return Status{Error::kExists, to_string(url) +
                                        " is already in a pool, and a pool is founded once; add nodes "
                                        "with `farheap serve --join`"};
    }
    // Harmless, and refused without the admin key: no node enters a pool that another would refuse.
    const Result<std::string> trial = ask(**session, HoldersRequest{});
    if (!trial.ok() && trial.status().error() != Error::kBusy) return trial.status();
    founders.push_back(as_member(url, (*session)->node()));
    sessions.push_back(std::move(*session));
  }
  Result<Membership> first = found_pool(random_value<std::uint64_t>() | 1, founders);
  if (!first.ok()) return first.status();
  for (const std::unique_ptr<Session>& session : sessions) {
    if (const Result<std::string> reply = ask(*session, Introduction{*first}); !reply.ok())
      return reply.status();
  }
  PoolAdmin admin{std::move(*first), keys};
  if (Status status = admin.change({}); !status.ok()) return status;
  return admin;
}

void PoolAdmin::take_in(std::string_view bulletin) {
  Result<Membership> announced = from_bulletin(bulletin);
  if (announced.ok() && announced->pool_id == known_.pool_id && announced->version > known_.version) {
    known_ = std::move(*announced);
  }
}

Result<Session*> PoolAdmin::session_with(const Member& member) {
  std::unique_ptr<Session>& session = sessions_[member.id];
  if (!session || session->broken()) {
    Result<std::unique_ptr<Session>> connected = connect_to_member(member, keys_);
    if (!connected.ok()) return connected.status();
    session = std::move(*connected);
  }
  while (session->take_notice()) continue;
  take_in(session->bulletin());
  return session.get();
}

// The leader's verdict. Without one, `obstacle` says what stood in the way: kBusy if any acceptor answered.
std::optional<Status> PoolAdmin::ask_acceptors(const Change& change, Status& obstacle) {
  std::vector<Member> acceptors = known_.members_of(known_.acceptors);
  const auto likely = std::ranges::find(acceptors, last_leader_, &Member::id);
  if (likely != acceptors.end()) std::rotate(acceptors.begin(), likely, acceptors.end());
  obstacle = {Error::kUnreachable, "none is left but this node"};
  for (const Member& acceptor : acceptors) {
    if (change.kind == Change::Kind::kJoin && acceptor.url == change.member.url) continue;
    const Result<Session*> session = session_with(acceptor);
    const Result<std::string> reply =
        session.ok() ? ask(**session, change, kChangeTimeout + std::chrono::seconds{1}) : session.status();
    if (reply.ok()) {
      last_leader_ = acceptor.id;
      take_in(*reply);
      return Status{};
    }
    const Error error = reply.status().error();
    const bool answered = session.ok() && !(*session)->broken();
    if ((answered && error != Error::kBusy) || error == Error::kDenied) return reply.status();
    if (answered || obstacle.error() != Error::kBusy) {
      obstacle = {answered ? Error::kBusy : Error::kUnreachable, reply.status().message()};
    }
  }
  return std::nullopt;
}

Status PoolAdmin::decide(const Change& change) {
  const Instant deadline = deadline_in(kAdminTimeout);
  Status obstacle;
  for (Duration delay = kFirstRetryDelay; monotonic_now() < deadline;
       delay = std::min(2 * delay, kLongestRetryDelay)) {
    const std::uint32_t version = known_.version;
    if (std::optional<Status> verdict = ask_acceptors(change, obstacle)) return *verdict;
    if (obstacle.error() != Error::kBusy && known_.version == version) {
      return {Error::kUnreachable,
              format_text("the pool has no majority: none of its %zu acceptors answers (%s); "
                          "paging goes on; bring them back within reach",
                          known_.acceptors.size(), obstacle.message().c_str())};
    }
    std::this_thread::sleep_for(delay);
  }
  return {Error::kTimedOut,
          "the pool's leader could not be reached (" + obstacle.message() + "); see `farheap pool status`"};
}

Status PoolAdmin::change(const Change& change) {
  const Instant deadline = deadline_in(kAdminTimeout);
  Status status = decide(change);
  while (status.ok() && !known_.settled()) {
    if (monotonic_now() >= deadline)
      return {Error::kTimedOut, "the pool's acceptors keep changing; try again"};
    status = decide({});
  }
  return status;
}

bool PoolAdmin::read_log() {
  for (int reading = 0; reading < kMaxLogReadings; ++reading) {
    const std::vector<MemberId> acceptors = known_.acceptors;
    LogReaders readers{known_, keys_};
    Learner learner{readers};
    learner.start(known_);
    const Instant deadline = deadline_in(kMemberTimeout);
    Learner::Outcome outcome = learner.advance();
    while (outcome == Learner::Outcome::kPending && readers.wait(deadline)) outcome = learner.advance();

    if (outcome == Learner::Outcome::kDecided) known_ = learner.found();
    for (std::size_t index = 0; index < readers.size(); ++index) take_in(readers.bulletin(index));
    if (known_.acceptors == acceptors && outcome != Learner::Outcome::kOvertaken) {
      return outcome != Learner::Outcome::kPending;
    }
  }
  return true;
}

Result<Member> PoolAdmin::find_member(const NodeUrl& url) {
  if (const Member* member = known_.find(url)) return *member;
  if (const Result<std::unique_ptr<Session>> session = connect_to_node(url, keys_); session.ok()) {
    const Member* member = known_.find(MemberId{(*session)->node().incarnation});
    if (member != nullptr && member->state != MemberState::kRemoved) return *member;
  }
  return Status{Error::kNotFound,
                to_string(url) + " is not a member of the pool; `farheap pool status` lists them"};
}

std::vector<std::optional<NodeStats>> PoolAdmin::survey() const {
  std::vector<std::optional<NodeStats>> all(known_.members.size());
  in_parallel(all.size(), [&](std::size_t index) {
    const Result<std::unique_ptr<Session>> session = connect_to_member(known_.members[index], keys_);
    if (session.ok()) all[index] = (*session)->node();
  });
  return all;
}

}  // namespace farheap
