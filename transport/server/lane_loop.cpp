#include "transport/server/lane_loop.h"

#include <algorithm>
#include <utility>

#include "transport/os/clock.h"

namespace farheap {
namespace {

// With many busy clients, this many bulk turns pass before Urgent lanes are looked at again.
constexpr std::size_t kBulkTurnsPerPass = 2;

}  // namespace

bool LaneLoop::serves(std::uint64_t session) const {
  return std::ranges::any_of(
      lanes_, [session](const auto& entry) { return entry.second.lane->owner().session == session; });
}

Status LaneLoop::add(std::uint64_t id, std::unique_ptr<Lane> lane) {
  Status status = poller_.add(lane->socket(), EPOLLIN, id);
  if (status.ok()) lanes_[id] = {.lane = std::move(lane)};
  return status;
}

Lane* LaneLoop::find(std::uint64_t id) {
  const auto found = lanes_.find(id);
  return found != lanes_.end() ? found->second.lane.get() : nullptr;
}

void LaneLoop::close(std::uint64_t id) {
  Lane* const lane = find(id);
  if (lane == nullptr) return;
  lane->cut_off();
  poller_.remove(lane->socket());
  lanes_.erase(id);
}

void LaneLoop::schedule(std::uint64_t id) {
  WatchedLane& watched = lanes_.at(id);
  watched.last_turn = ++turns_;
  const std::uint32_t wanted = watched.lane->events();
  if (std::exchange(watched.events, wanted) != wanted) poller_.change(watched.lane->socket(), wanted, id);
  if (watched.lane->deadline() != kNever && std::ranges::find(timed_, id) == timed_.end())
    timed_.push_back(id);
}

Instant LaneLoop::deadline_of(std::uint64_t id) {
  const Lane* const lane = find(id);
  return lane != nullptr ? lane->deadline() : kNever;
}

Instant LaneLoop::next_deadline() {
  Instant earliest = kNever;
  std::erase_if(timed_, [&](std::uint64_t id) {
    earliest = std::min(earliest, deadline_of(id));
    return deadline_of(id) == kNever;
  });
  return earliest;
}

// The bulk lanes that get no turn are still ready, and come up again. The least recently served go first.
void LaneLoop::serve(std::span<epoll_event> events) {
  constexpr std::uint64_t kNoLane = UINT64_MAX;
  const auto rank = [this](const epoll_event& event) {
    const std::uint64_t id = event.data.u64;  // The field is packed, and takes no reference.
    const auto found = lanes_.find(id);
    return found == lanes_.end()                ? kNoLane
           : found->second.lane->owner().urgent ? 0
                                                : found->second.last_turn + 1;
  };
  std::ranges::sort(events, {}, rank);
  std::size_t bulk_turns = 0;
  for (const epoll_event& event : events) {
    if (rank(event) == kNoLane || (rank(event) > 0 && ++bulk_turns > kBulkTurnsPerPass)) continue;
    serve(event.data.u64, (event.events & ~EPOLLOUT) != 0);
  }
  const Instant now = monotonic_now();
  due_.clear();
  std::ranges::copy_if(timed_, std::back_inserter(due_),
                       [&](std::uint64_t id) { return deadline_of(id) <= now; });
  for (const std::uint64_t id : due_) serve(id, false);
}

void LaneLoop::serve(std::uint64_t id, bool readable) {
  const auto found = lanes_.find(id);
  if (found == lanes_.end()) return;
  const std::shared_ptr<Lane> lane = found->second.lane;  // Another thread may close it meanwhile.
  lane->serve(readable) ? schedule(id) : close(id);
}

}  // namespace farheap
