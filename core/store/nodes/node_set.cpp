#include "core/store/nodes/node_set.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "core/store/slots/slot_map.h"

namespace farheap {
namespace {

using std::chrono::milliseconds;

constexpr Duration kFirstBackoff = milliseconds{5};
constexpr Duration kMaxBackoff = milliseconds{1000};
constexpr int kMinAttemptsPerTimeout = 8;
constexpr int kRestPerAttempt = 20;
constexpr Duration kRetireInterval = milliseconds{2};
// A job that was killed a moment ago may still be giving its memory back.
constexpr Duration kFullPatience = milliseconds{300};
// After so long without a refusal, the next begins a new spell.
constexpr Duration kSpellGap = milliseconds{10000};
constexpr unsigned kMaxFailedWrites = 8;
// Comparing two unused nodes, and one more for each that is used, gives every slab two fresh choices. That
// evens a large pool out nearly as well as connecting to all of it.
constexpr std::size_t kUnusedNodesCompared = 2;

// The share of the node's room that this store would have with `bytes` more.
double load_with(const NodeView& node, std::uint64_t bytes) {
  const std::uint64_t room = node.free_bytes.value_or(0) + node.held_bytes;
  return static_cast<double>(node.held_bytes + bytes) / static_cast<double>(room + 1);
}

}  // namespace

std::string NodeView::account() const {
  if (problem.find(name) != std::string::npos) return problem;
  return problem.empty() ? name : name + ": " + problem;
}

NodeSet::NodeSet(const StoreOptions& options, NodeControl& control)
    : options_(options), control_(control), random_(options.seed) {}

void NodeSet::on_listed(const NodeEvent& event) {
  if (static_cast<std::size_t>(event.node) == nodes_.size()) {
    nodes_.push_back({.id = event.node, .tie_break = random_.next(), .record_bytes = options_.record_bytes});
  }
  NodeView& node = (*this)[event.node];
  if (node.name != event.text) {
    node.lost_slabs = false;
    node.was_reached = false;
    if (node.reach == Reach::kDown && !node.attempt_pending && !node.has_session) node.reach = Reach::kIdle;
  }
  node.name = event.text;
  node.standing = event.standing;
  if (node.standing == Standing::kDraining) node.was_drained = true;
  if (node.standing == Standing::kActive && node.up()) node.was_drained = false;
  node.largest_grant_pages = NodeView::kAnySize;
  if (event.host != 0) node.host = event.host;
}

void NodeSet::on_connected(NodeEvent& event) {
  NodeView& node = (*this)[event.node];
  node.link.attach(std::move(event.channel));
  node.reach = Reach::kUp;
  node.attempt_pending = false;
  node.has_session = true;
  node.was_reached = true;
  node.was_drained = node.standing == Standing::kDraining;
  node.record_bytes = event.record_bytes;
  node.problem.clear();
  if (node.host == 0) node.host = event.host;
}

void NodeSet::on_unreachable(const NodeEvent& event, Instant now) {
  NodeView& node = (*this)[event.node];
  node.reach = Reach::kDown;
  node.attempt_pending = false;
  node.problem = event.text;
  node.attempt_ended = now;
}

void NodeSet::on_refused(const NodeEvent& event, std::uint32_t pages, Instant now) {
  NodeView& node = (*this)[event.node];
  if (event.error == Error::kDisconnected) return;  // An outage says nothing of room.
  const std::uint32_t smaller = round_down(pages / 2, SlotMap::kGroupSlots);
  node.largest_grant_pages = std::min(node.largest_grant_pages, event.error == Error::kNoRoom ? smaller : 0);
  // Returning a slab and getting it back does not end a spell, or a job on a full node would keep waiting.
  // One does begin when the absent client is gone, since its memory takes a moment to come back.
  const bool is_new = node.full_since == kNever || node.held_bytes > node.held_when_full ||
                      now - node.refused_at > kSpellGap || (node.holds_for_absent && !event.holds_for_absent);
  if (event.error != Error::kNoRoom) {
    node.full_since = kNever;
  } else if (is_new) {
    node.full_since = now;
    node.held_when_full = node.held_bytes;
  }
  node.holds_for_absent = event.holds_for_absent;
  node.refused_at = now;
  node.problem = event.text;
}

void NodeSet::on_broken(const NodeEvent& event, Instant now) {
  NodeView& node = (*this)[event.node];
  if (node.up()) cut_off(node, "the connection broke", now);
  wake(node, now);
}

void NodeSet::on_emptied(const NodeEvent& event, Instant now) {
  NodeView& node = (*this)[event.node];
  if (node.up()) cut_off(node, event.text, now);
  node.problem = event.text;
  node.has_session = false;
  node.held_bytes = 0;
  node.retired.clear();
  node.largest_grant_pages = NodeView::kAnySize;
}

void NodeSet::wake(NodeView& node, Instant now) {
  if (node.reach != Reach::kIdle) return;
  node.reach = Reach::kConnecting;
  node.down_since = now;
  attempt(node, now);
}

void NodeSet::cut_off(NodeView& node, std::string problem, Instant now) {
  CHECK(node.up());
  node.reach = Reach::kConnecting;
  node.down_since = now;
  node.attempt_began = now;
  node.attempt_ended = now;
  node.problem = std::move(problem);
  if (node.link.has_delivered()) node.backoff = {};
  node.link.detach();
}

void NodeSet::attempt(NodeView& node, Instant now) {
  node.attempt_pending = true;
  node.attempt_began = now;
  node.backoff = std::min(
      {std::max(2 * node.backoff, kFirstBackoff), kMaxBackoff, options_.timeout / kMinAttemptsPerTimeout});
  control_.send({.kind = NodeRequest::Kind::kConnect, .node = node.id});
}

Instant NodeSet::next_attempt(const NodeView& node, Need need) const {
  if (node.attempt_pending || node.up() || node.reach == Reach::kIdle) return kNever;
  if (node.standing != Standing::kActive && !node.is_spill()) need = Need::kNone;
  if (node.reach == Reach::kConnecting || node.vital || need == Need::kPressing) {
    return node.attempt_ended + node.backoff;
  }
  // Even a session that holds nothing has releases to settle, until the node has let it go.
  const bool unsettled = node.is_out() && !node.out_for(options_.timeout, node.attempt_ended);
  if (node.held_bytes == 0 && !unsettled && need == Need::kNone) return kNever;
  // Grants from other nodes wait while an attempt lasts, so a node that can be done without gets few.
  const Duration rest = kRestPerAttempt * (node.attempt_ended - node.attempt_began);
  return node.attempt_ended + std::max(node.backoff, std::min(rest, options_.timeout / 2));
}

Instant NodeSet::review(Instant now, Need need) {
  Instant due = kNever;
  for (NodeView& node : nodes_) {
    release_retired(node);
    if (node.up() && !node.retired.empty()) due = std::min(due, now + kRetireInterval);
    if (next_attempt(node, need) <= now) attempt(node, now);
    due = std::min(due, next_attempt(node, need));
  }
  return due;
}

// Not between a break and the attempt to resume: a write that was cut off could land on memory that
// the node has lent again. A session that failed to resume lets go only once it has resumed.
void NodeSet::release_retired(NodeView& node) {
  if (node.retired.empty() || node.reach == Reach::kConnecting) return;
  NodeRequest request{.kind = NodeRequest::Kind::kRelease, .node = node.id};
  std::erase_if(node.retired, [&](const RemoteArea& area) {
    if (node.link.touches(area, Opcode::kRead) || node.link.touches(area, Opcode::kWrite)) return false;
    request.areas.push_back(area);
    node.held_bytes -= area.bytes;
    return true;
  });
  if (request.areas.empty()) return;
  node.largest_grant_pages = NodeView::kAnySize;
  control_.send(std::move(request));
}

void NodeSet::note_failed_writes(Instant now) {
  for (NodeView& node : nodes_) {
    if (node.link.failed_writes() < kMaxFailedWrites) continue;
    node.link.limit_failed_writes(kMaxFailedWrites - 1);
    node.rejects_writes = true;
    node.refused_at = now;
  }
}

void NodeSet::forget_old_refusals(Instant now, bool pressing) {
  for (NodeView& node : nodes_) {
    const bool ask_soon = pressing && !node.rejects_writes;
    if (now - node.refused_at < (ask_soon ? kPressingRefusalTime : kRefusalTime)) continue;
    node.rejects_writes = false;
    node.largest_grant_pages = NodeView::kAnySize;
  }
}

bool NodeSet::may_soon_have_room(Instant now) const {
  return std::ranges::any_of(nodes_, [&](const NodeView& node) {
    const bool grants = node.standing == Standing::kActive || node.standing == Standing::kSpill;
    if (!grants || !node.takes_writes() || node.full_since == kNever) return false;
    return now - node.full_since < (node.holds_for_absent ? options_.timeout : kFullPatience);
  });
}

bool NodeSet::may_grant(const NodeView& node, bool spill) {
  return node.standing == (spill ? Standing::kSpill : Standing::kActive) && node.reach != Reach::kDown &&
         node.largest_grant_pages > 0 && !node.rejects_writes;
}

NodeChoice NodeSet::choose(std::uint32_t pages, std::span<const NodeId> holders, bool spill, Instant now) {
  const auto eligible = [&](const NodeView& node) {
    return may_grant(node, spill) && node.largest_grant_pages >= pages &&
           std::ranges::find(holders, node.id) == holders.end();
  };
  const std::size_t unused = std::ranges::count_if(
      nodes_, [&](const NodeView& node) { return eligible(node) && node.up() && node.held_bytes == 0; });
  const std::size_t used =
      std::ranges::count_if(nodes_, [](const NodeView& node) { return node.held_bytes > 0; });
  const auto rank = [&](const NodeView& node) {
    const bool shares_host = std::ranges::any_of(holders, [&](NodeId id) {
      const NodeView& holder = (*this)[id];
      return node.host != 0 && holder.host == node.host && holder.takes_writes();
    });
    const int unknown = unused < kUnusedNodesCompared + used ? -1 : 1;
    const int order = node.up() ? 0 : (node.is_out() && node.free_bytes ? 2 : unknown);
    const double load = node.up() ? load_with(node, area_bytes(pages, node.record_bytes)) : 0;
    return std::tuple(shares_host, order, load, node.tie_break);
  };

  NodeView* best = nullptr;
  for (NodeView& node : nodes_) {
    if (eligible(node) && (best == nullptr || rank(node) < rank(*best))) best = &node;
  }
  if (best == nullptr || best->up()) return {.node = best};
  wake(*best, now);
  return {.wait = true};
}

std::uint32_t NodeSet::largest_slab(std::uint32_t pages, bool spill) const {
  std::vector<std::uint32_t> sizes;
  for (const NodeView& node : nodes_) {
    if (may_grant(node, spill)) sizes.push_back(std::min(pages, node.largest_grant_pages));
  }
  if (sizes.empty()) return 0;
  std::ranges::sort(sizes, std::greater());
  return sizes[std::min<std::size_t>(options_.redundancy, sizes.size()) - 1];
}

void NodeSet::request_grant(NodeView& node, std::uint32_t pages, std::uint32_t ticket) {
  control_.send({.kind = NodeRequest::Kind::kGrant,
                 .node = node.id,
                 .ticket = ticket,
                 .bytes = area_bytes(pages, node.record_bytes)});
}

std::uint32_t NodeSet::max_record_bytes() const {
  std::uint32_t most = kPageBytes;
  for (const NodeView& node : nodes_) {
    if (!node.is_spill()) most = std::max(most, node.record_bytes);
  }
  return most;
}

void NodeSet::spill_if_drained() {
  if (std::ranges::none_of(nodes_, &NodeView::was_drained)) return;
  for (NodeView& node : nodes_) {
    if (node.standing == Standing::kStandby) node.standing = Standing::kSpill;
  }
}

std::string NodeSet::describe_problems() const {
  std::string text;
  for (const NodeView& node : nodes_) {
    std::string problem;
    if (node.standing == Standing::kDraining) {
      problem = node.name + " is being drained";
    } else if (node.rejects_writes) {
      problem = "writes to " + node.name + " fail";
    } else if (node.standing != Standing::kShunned && !node.problem.empty()) {
      problem = node.account();
    }
    if (!problem.empty()) text += (text.empty() ? "" : "; ") + problem;
  }
  return text;
}

}  // namespace farheap
