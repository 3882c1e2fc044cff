#include "transport/pool/replica_thread.h"

#include <cstring>
#include <utility>

#include "transport/os/clock.h"

namespace farheap {
namespace {

constexpr auto kWakeupToken = static_cast<std::uint64_t>(MemberId::kNone);

// A bulletin costs a message to every client, so a burst of decisions is announced no more often than this.
constexpr Duration kBulletinInterval = std::chrono::milliseconds{5};

}  // namespace

Result<std::unique_ptr<ReplicaThread>> ReplicaThread::start(Node& node, const PoolKeys& keys,
                                                            const Membership& first) {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  Result<Wakeup> wakeup = Wakeup::create();
  if (!wakeup.ok()) return wakeup.status();
  if (Status status = poller->add(wakeup->descriptor(), EPOLLIN, kWakeupToken); !status.ok()) return status;

  const bool over_rdma = first.members.front().url.scheme == Scheme::kRdma;
  const Result<std::span<std::byte>> log =
      node.create_region(kLogRegionName, kLogBytes, over_rdma ? AtomicRoute::kNic : AtomicRoute::kCpu);
  if (!log.ok()) return log.status();
  return std::unique_ptr<ReplicaThread>{new ReplicaThread{
      node, keys, first, *reinterpret_cast<LogHead*>(log->data()), std::move(*poller), std::move(*wakeup)}};
}

ReplicaThread::ReplicaThread(Node& node, const PoolKeys& keys, const Membership& first, LogHead& log,
                             Poller poller, Wakeup wakeup)
    : node_(node),
      self_(MemberId{node.stats().incarnation}),
      log_(log),
      poller_(std::move(poller)),
      wakeup_(std::make_shared<Wakeup>(std::move(wakeup))),
      peers_(self_, keys, poller_, wakeup_),
      replica_(self_, first, *this) {
  publish();
  announce(monotonic_now());
  thread_ = std::thread{[this] { run(); }};
}

ReplicaThread::~ReplicaThread() {
  stopping_.store(true, std::memory_order_relaxed);  // The wake-up orders it.
  wakeup_->signal();
  thread_.join();
}

Membership ReplicaThread::known() const {
  const std::lock_guard lock{mutex_};
  return published_;
}

void ReplicaThread::learn(Membership decided) {
  const std::lock_guard lock{mutex_};
  inbox_.versions.push_back(std::move(decided));
  wakeup_->signal();
}

void ReplicaThread::submit(RequestId request, Change change) {
  {
    const std::lock_guard lock{mutex_};
    inbox_.changes.emplace_back(request, std::move(change));
  }
  wakeup_->signal();
}

void ReplicaThread::drain_for_good() {
  draining_for_good_ = true;
  node_.set_draining(true);
}

// Relaxed: the words are only a prediction to a proposer, and stand still for a lane that nobody holds.
LogHead ReplicaThread::own_log_head() const {
  LogHead head;
  for (std::size_t place = 0; place < kLogWords; ++place) {
    head.words[place] = std::atomic_ref{log_.words[place]}.load(std::memory_order_relaxed);
  }
  return head;
}

void ReplicaThread::run() {
  std::array<epoll_event, 16> space{};
  std::span<const epoll_event> events;
  for (std::uint64_t beat = 1; !stopping_.load(std::memory_order_relaxed); ++beat) {
    std::atomic_ref{log_.heartbeat}.store(beat,
                                          std::memory_order_relaxed);  // Readers look only for a change.
    events = poller_.wait(space, step(events));
    for (const epoll_event& event : events) {
      if (event.data.u64 == kWakeupToken) wakeup_->clear();
    }
  }
}

Instant ReplicaThread::step(std::span<const epoll_event> events) {
  const Instant now = monotonic_now();
  Inbox inbox;
  {
    const std::lock_guard lock{mutex_};
    std::swap(inbox, inbox_);
  }
  for (const Membership& version : peers_.poll(now, events)) replica_.learn(version);
  for (const Membership& version : inbox.versions) replica_.learn(version);
  for (auto& [request, change] : inbox.changes) {
    replica_.submit(static_cast<std::uint64_t>(request), std::move(change), now);
  }
  const Instant due = replica_.advance(now);
  if (std::exchange(unpublished_, false)) publish();
  peers_.follow(replica_.known(), replica_.leader() == self_);
  return std::min({due, announce(now), peers_.prepare_to_sleep(now)});
}

void ReplicaThread::on_answer(std::uint64_t ticket, Status status) {
  if (status.ok()) return node_.reply(RequestId{ticket}, to_bulletin(replica_.known()));
  node_.reply(RequestId{ticket}, std::move(status));
}

// Returns when to call it again.
Instant ReplicaThread::announce(Instant now) {
  if (announced_version_ == replica_.known().version) return kNever;
  if (now < next_announcement_) return next_announcement_;
  node_.set_bulletin(to_bulletin(replica_.known()));
  announced_version_ = replica_.known().version;
  next_announcement_ = now + kBulletinInterval;
  return kNever;
}

void ReplicaThread::publish() {
  const Membership& known = replica_.known();
  const Member* self = known.find(self_);

  const bool draining = self == nullptr || self->state != MemberState::kActive;
  if (std::exchange(log_says_drain_, draining) != draining) {
    node_.post([this, draining] { node_.set_draining(draining || draining_for_good_); });
  }
  report_changes(published_, known);
  const std::lock_guard lock{mutex_};
  published_ = known;
}

// A member reports what happens to itself, and an acceptor what happens to anybody.
void ReplicaThread::report_changes(const Membership& before, const Membership& after) const {
  const auto report = [&](const Member& member, const char* state) {
    if (member.id != self_ && (before.version == 0 || !after.is_acceptor(self_))) return;
    log_line("pool: %s%s is %s", member.id == self_ ? "this node at " : "", to_string(member.url).c_str(),
             state);
  };
  for (const Member& member : before.members) {
    if (member.state != MemberState::kRemoved && after.find(member.id) == nullptr) report(member, "removed");
  }
  for (const Member& member : after.members) {
    const Member* earlier = before.find(member.id);
    if (earlier == nullptr || std::strcmp(describe(*earlier), describe(member)) != 0)
      report(member, describe(member));
  }
}

}  // namespace farheap
