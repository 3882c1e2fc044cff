#include "transport/server/lanes.h"

#include <algorithm>

namespace farheap {
namespace {

constexpr std::uint64_t kStopToken = 0;
constexpr std::size_t kEventsPerTurn = 64;
constexpr std::size_t kStackBytes = kMiB;

}  // namespace

std::size_t Lanes::count() const {
  std::size_t count = 0;
  for (const LaneLoop* loop : loops_) count += loop->count();
  return count;
}

Status Lanes::add(std::uint64_t id, std::unique_ptr<Lane> lane) {
  LaneLoop& loop = loop_for(lane->owner().session);
  return loop.add(id, std::move(lane));
}

// A session's lanes share a thread, since one promotes instructions of another.
LaneLoop& Lanes::loop_for(std::uint64_t session) {
  const auto own =
      std::ranges::find_if(loops_, [session](const LaneLoop* loop) { return loop->serves(session); });
  if (own != loops_.end()) return **own;
  LaneLoop& idlest = **std::ranges::min_element(loops_, {}, &LaneLoop::count);
  if (idlest.count() == 0 || loops_.size() > threads_.size()) return idlest;
  LaneThread& next = *threads_[loops_.size() - 1];
  if (!next.thread.start("farheap-lanes", kStackBytes, [this, &next] { run(next); }).ok()) return idlest;
  return *loops_.emplace_back(&next.loop);
}

Status Lanes::prepare(std::size_t more_threads) {
  Result<Wakeup> stop = Wakeup::create();
  if (!stop.ok()) return stop.status();
  stop_ = std::move(*stop);
  while (threads_.size() < more_threads) {
    Result<Poller> poller = Poller::create();
    if (!poller.ok()) return poller.status();
    if (Status status = poller->add(stop_->descriptor(), EPOLLIN, kStopToken); !status.ok()) return status;
    threads_.emplace_back(new LaneThread{std::move(*poller)});
  }
  return {};
}

void Lanes::run(LaneThread& own) {
  std::array<epoll_event, kEventsPerTurn> buffer;
  for (Instant deadline = kNever;;) {
    const std::span<epoll_event> events = own.poller.wait(buffer, deadline);
    if (std::ranges::any_of(events, [](const epoll_event& event) { return event.data.u64 == kStopToken; }))
      return;
    const std::lock_guard lock{lock_};
    own.loop.serve(events);
    deadline = own.loop.next_deadline();
  }
}

Lane* Lanes::find(std::uint64_t id) {
  for (LaneLoop* loop : loops_) {
    if (Lane* const lane = loop->find(id)) return lane;
  }
  return nullptr;
}

void Lanes::close(std::uint64_t id) {
  for (LaneLoop* loop : loops_) loop->close(id);
}

void Lanes::schedule(std::uint64_t id) {
  for (LaneLoop* loop : loops_) {
    if (loop->find(id) != nullptr) loop->schedule(id);
  }
}

void Lanes::stop() {
  if (stop_) stop_->signal();
  for (const std::unique_ptr<LaneThread>& other : threads_) other->thread.join();
}

}  // namespace farheap
