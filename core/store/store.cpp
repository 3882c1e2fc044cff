#include "core/store/store.h"

#include <algorithm>
#include <utility>

#include "core/base/workers.h"
#include "core/settings/quantities.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

// On shm a poll does the copying itself, and a fault that arrives meanwhile waits for this much.
constexpr std::size_t kBulkPagesPerPoll = 64;

// While anything is awaited the store is polled at least every kMaxSleep, so a gap of more than kMaxGap
// means that the process was stopped, which must not count against a node.
constexpr Duration kMaxSleep = milliseconds{250};
constexpr Duration kMaxGap = milliseconds{1000};

// How long a node may be silent before its channel is given up and its session resumed.
constexpr Duration kSolePatience = milliseconds{5000};
constexpr Duration kRedundantPatience = milliseconds{1000};
constexpr Duration kFailoverPatience = milliseconds{50};

NodeState state_of(const NodeView& node) {
  if (node.standing == Standing::kShunned && !node.lost_slabs && node.held_bytes == 0)
    return NodeState::kIdle;
  if (node.lost_slabs && !node.up()) return NodeState::kLost;
  if (node.reach == Reach::kDown || (node.is_out() && !node.problem.empty())) return NodeState::kUnreachable;
  if (node.standing == Standing::kDraining) return NodeState::kDraining;
  if (!node.up()) return NodeState::kIdle;
  return node.largest_grant_pages == 0 || node.rejects_writes ? NodeState::kFull : NodeState::kUp;
}

}  // namespace

Store::Store(const StoreOptions& options, NodeControl& control, RemoteCounters& counters)
    : options_(options),
      control_(control),
      counters_(counters),
      nodes_(options_, control),
      slabs_(nodes_, counters),
      allocator_(options_, nodes_, slabs_),
      scheduler_(options_, nodes_, slabs_, counters),
      replicator_(options_, nodes_, slabs_) {
  CHECK(options.redundancy >= 1 && options.redundancy <= kMaxRedundancy);
  take_events();
}

// The channels go before the buffers that they have borrowed.
Store::~Store() { nodes_.all().clear(); }

std::size_t Store::allocate(std::span<Slot> slots) {
  if (!slabs_.has_free(slots.size())) {
    // `room` must be right at once. If more is coming, waiting for it keeps the batch in one piece.
    if (allocator_.on_short(slots.size(), now_)) review();
    return allocator_.room() == Room::kComing ? 0 : slabs_.allocate(slots);
  }
  if (allocator_.on_allocated(slots.size())) review_due_ = now_;
  return slabs_.allocate(slots);
}

void Store::release(Slot slot) {
  const bool emptied = slabs_.release(slot);
  review_due_ = std::min(review_due_, emptied ? now_ : now_ + CompactionPolicy::kDelay);
}

void Store::set_process_count(std::size_t count) {
  allocator_.set_process_count(count);
  if (options_.remote_max_bytes != 0) review_due_ = now_;
}

std::size_t Store::poll(Instant now, std::span<Transfer*> finished) {
  now_ += std::clamp(now - polled_at_, Duration{}, kMaxGap);
  polled_at_ = now;
  take_events();

  const bool had_demands = scheduler_.has_demands_to_start();
  if (had_demands) scheduler_.start_demands(now_);
  const bool quiet = !had_demands && !scheduler_.has_bulk_to_start();
  drive_links(std::exchange(slept_, false) && quiet);

  // A thread that can go on now should not wait for bulk work, but neither may that be put off for ever.
  put_off_bulk_ = had_demands && scheduler_.has_finished() && !put_off_bulk_;
  if (!put_off_bulk_) {
    if (now_ >= review_due_) review();
    start_background();
  }
  if (had_demands) review_due_ = std::min(review_due_, scheduler_.parked_deadline());

  const std::size_t count = scheduler_.take_finished(finished);
  for (const Transfer* transfer : finished.first(count)) {
    if (transfer->kind == Transfer::Kind::kWrite) allocator_.on_written(transfer->failed, now_);
    if (transfer->failed) review_due_ = now_;
  }
  if (count > 0) publish_traffic(), measure_path();
  return count;
}

void Store::start_background() {
  if (!scheduler_.has_bulk_to_start() && !replicator_.can_advance()) return;
  if (replicator_.can_advance() && !replicator_.advance()) review_due_ = now_;
  if (scheduler_.has_bulk_to_start()) scheduler_.start_bulk(kBulkPagesPerPoll * parallel_width(), now_);
  for (NodeView& node : nodes_.all()) {
    if (node.link.has_work()) drive(node);
  }
}

// A channel with nothing in flight can only have broken. That is looked into when nothing else explains
// why the thread woke.
void Store::drive_links(bool idle_too) {
  bool progress = false;
  for (NodeView& node : nodes_.all()) {
    if (node.link.busy() || node.link.has_work()) progress |= drive(node);
  }
  if (progress || !idle_too) return;
  for (NodeView& node : nodes_.all()) {
    if (node.up() && !node.link.busy()) drive(node);
  }
}

// Returns true if a piece finished.
bool Store::drive(NodeView& node) {
  node.link.post(now_);
  const bool progress = node.link.reap(now_) > 0;
  scheduler_.check_arrivals();
  if (progress) scheduler_.on_room();
  if (node.link.channel()->broken()) {
    cut_off(node, "the connection broke");
  } else if (now_ >= stall_time(node)) {
    if (node.is_spill()) {
      fatal("the disk of %s has not answered within FARHEAP_TIMEOUT (%s)", node.name.c_str(),
            format_duration(options_.timeout).c_str());
    }
    node.link.note_stall(now_);
    cut_off(node, "it stopped answering");
  }
  return progress;
}

void Store::cut_off(NodeView& node, const char* problem) {
  nodes_.cut_off(node, problem, now_);
  review_due_ = now_;
}

// File I/O cannot be called off, so the spill directory gets the whole timeout, once.
Instant Store::stall_time(const NodeView& node) const {
  if (node.is_spill()) return node.link.stall_time(options_.timeout, options_.timeout);
  const Duration patience = options_.redundancy > 1 ? kRedundantPatience : kSolePatience;
  return node.link.stall_time(std::min(patience, options_.timeout / 2), kFailoverPatience);
}

Instant Store::next_deadline() const {
  if (scheduler_.has_finished() || scheduler_.has_demands_to_start() || scheduler_.has_bulk_to_start() ||
      replicator_.can_advance()) {
    return polled_at_;
  }
  Instant due = review_due_;
  for (const NodeView& node : nodes_.all()) {
    if (node.link.has_work()) return polled_at_;
    if (node.link.busy()) due = std::min(due, stall_time(node));
  }
  return due == kNever ? kNever : polled_at_ + std::clamp(due - now_, Duration{}, kMaxSleep);
}

bool Store::arm() {
  slept_ = true;
  bool may_sleep = true;
  for (NodeView& node : nodes_.all()) {
    if (!node.up() || node.link.channel()->arm()) continue;
    node.link.note_work();
    may_sleep = false;
  }
  return may_sleep;
}

void Store::take_events() {
  control_.receive(events_);
  if (events_.empty()) return;
  for (NodeEvent& event : events_) absorb(event);
  events_.clear();
  review_due_ = now_;
}

void Store::absorb(NodeEvent& event) {
  using Kind = NodeEvent::Kind;
  switch (event.kind) {
    case Kind::kListed: nodes_.on_listed(event); break;
    case Kind::kConnected:
      if (nodes_[event.node].is_out() && !nodes_[event.node].problem.empty()) counters_.reconnections.add();
      nodes_.on_connected(event);
      break;
    case Kind::kUnreachable: nodes_.on_unreachable(event, now_); break;
    case Kind::kBroken: nodes_.on_broken(event, now_); break;
    case Kind::kEmptied:
      nodes_.on_emptied(event, now_);
      slabs_.on_emptied(event);
      break;
    case Kind::kGranted: slabs_.on_granted(event); break;
    case Kind::kRefused:
      slabs_[event.ticket].granting = false;
      nodes_.on_refused(event, slabs_[event.ticket].slots.capacity(), now_);
      break;
  }
  if (event.free_bytes) nodes_[event.node].free_bytes = event.free_bytes;
}

void Store::review() {
  nodes_.note_failed_writes(now_);
  scheduler_.retry_parked();
  const Instant replicator_due = replicator_.review(now_);
  const Instant allocator_due = allocator_.review(now_);
  const NodeSet::Need for_copies = replicator_.lacks_nodes() ? NodeSet::Need::kSome : NodeSet::Need::kNone;
  const Instant nodes_due = nodes_.review(now_, std::max(allocator_.need(), for_copies));
  review_due_ = std::min({replicator_due, allocator_due, nodes_due});
  publish_nodes();
}

void Store::publish_nodes() {
  counters_.degraded_bytes.set(replicator_.degraded_bytes());
  std::size_t count = 0;
  for (const NodeView& node : nodes_.all()) {
    if (node.is_spill() || count == RemoteCounters::kMaxNodes) continue;
    NodeCounters& published = counters_.nodes[count++];
    const std::string_view name = std::string_view(node.name).substr(0, published.url.size() - 1);
    if (name != published.url.data()) {
      published.url.fill('\0');
      std::ranges::copy(name, published.url.begin());
    }
    published.state.set(static_cast<std::uint64_t>(state_of(node)));
    published.used_bytes.set(node.held_bytes);
  }
  std::atomic_thread_fence(std::memory_order_release);  // A reader that sees the count sees the names.
  counters_.node_count.set(count);
}

void Store::publish_traffic() {
  ChannelCounters total;
  ChannelCounters wire;
  for (const NodeView& node : nodes_.all()) {
    node.link.add_counters(total);
    if (!node.is_spill()) node.link.add_counters(wire);
  }
  counters_.wire_read_bytes.set(wire.bytes_read);
  counters_.wire_written_bytes.set(wire.bytes_written);
  counters_.doorbells.set(total.doorbells);
  counters_.write_doorbells.set(total.write_doorbells);
  counters_.notifications.set(total.notifications);
}

void Store::measure_path() {
  Path sum;
  std::int64_t weights = 0;
  for (const NodeView& node : nodes_.all()) {
    const Path path = node.link.path();
    const auto weight = static_cast<std::int64_t>(path.is_measured ? node.held_bytes / kMiB + 1 : 0);
    sum.latency += weight * path.latency;
    sum.page_time += weight * path.page_time;
    weights += weight;
  }
  if (weights > 0) path_ = {sum.latency / weights, sum.page_time / weights, true};
}

}  // namespace farheap
