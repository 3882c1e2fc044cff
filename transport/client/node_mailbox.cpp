#include "transport/client/node_mailbox.h"

#include <algorithm>

namespace farheap {

Status NodeMailbox::open() {
  const Status data = open(data_);
  const Status control = open(control_);
  return data.ok() ? control : data;
}

Status NodeMailbox::open(std::optional<Sleeper>& sleeper) {
  Result<Poller> poller = Poller::create();
  if (!poller.ok()) return poller.status();
  Result<Wakeup> wakeup = Wakeup::create();
  if (!wakeup.ok()) return wakeup.status();
  sleeper = Sleeper{std::move(*poller), std::move(*wakeup)};
  return sleeper->poller.add(sleeper->wakeup.descriptor(), EPOLLIN, 0);
}

void NodeMailbox::raise(std::atomic<bool>& flag, const Sleeper& sleeper) {
  if (!flag.exchange(true, std::memory_order_relaxed)) sleeper.wakeup.signal();
}

void NodeMailbox::send(NodeRequest request) {
  const std::lock_guard lock(mutex_);
  requests_.push_back(std::move(request));
  raise(control_woken_, *control_);
}

void NodeMailbox::receive(std::vector<NodeEvent>& events) {
  if (!pager_woken_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  events.swap(events_);
  pager_woken_.store(false, std::memory_order_relaxed);
  data_->wakeup.clear();
}

// An attempt to connect may take long, so what is asked of other nodes goes first.
std::optional<NodeRequest> NodeMailbox::take_request() {
  const std::lock_guard lock(mutex_);
  if (requests_.empty()) {
    if (control_woken_.exchange(false, std::memory_order_relaxed)) control_->wakeup.clear();
    return std::nullopt;
  }
  auto next = requests_.begin();
  for (auto other = next; other != requests_.end(); ++other) {
    const bool first_of_node = std::ranges::find(requests_, other->node, &NodeRequest::node) == other;
    if (other->kind == NodeRequest::Kind::kConnect || !first_of_node) continue;
    next = other;
    break;
  }
  NodeRequest request = std::move(*next);
  requests_.erase(next);
  return request;
}

void NodeMailbox::post(NodeEvent event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
  raise(pager_woken_, *data_);
}

void NodeMailbox::wake_control() {
  const std::lock_guard lock(mutex_);
  raise(control_woken_, *control_);
}

}  // namespace farheap
