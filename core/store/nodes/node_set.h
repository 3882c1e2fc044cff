// The nodes as the store knows them: whether each can be reached, when to try again, what it has refused,
// and which should take the next copy. Only the store's thread calls it.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/store/nodes/node_control.h"
#include "core/store/nodes/node_link.h"
#include "core/store/store_options.h"

namespace farheap {

enum class Reach : std::uint8_t {
  kIdle,        // No channel, and none was needed yet.
  kConnecting,  // The first attempt, or the first since a break, is not over.
  kUp,
  kDown,  // An attempt failed. More follow for as long as the node matters.
};

struct NodeView {
  static constexpr std::uint32_t kAnySize = ~std::uint32_t{0};

  NodeId id{};
  std::string name;
  Standing standing = Standing::kActive;
  std::uint64_t host = 0;
  std::uint64_t tie_break = 0;
  std::string problem;  // The last thing that went wrong, for messages.

  NodeLink link;
  Reach reach = Reach::kIdle;
  bool attempt_pending = false;
  bool has_session = false;
  bool was_reached = false;
  bool was_drained = false;  // And has not been seen to serve since.
  bool lost_slabs = false;
  bool vital = false;  // It has a copy for which no node that is up can stand in.
  Instant down_since;
  Instant attempt_began;
  Instant attempt_ended;
  Duration backoff{};

  std::uint32_t record_bytes = kPageBytes;
  std::uint64_t held_bytes = 0;
  std::optional<std::uint64_t> free_bytes;
  std::vector<RemoteArea> retired;  // To release, once no instruction can reach them.
  std::uint32_t largest_grant_pages = kAnySize;
  Instant refused_at;
  bool rejects_writes = false;
  // The present spell of refusals for lack of room: when it began, and the most that was held during it.
  Instant full_since = kNever;
  std::uint64_t held_when_full = 0;
  bool holds_for_absent = false;

  // Its name, and what went wrong.
  std::string account() const;

  bool up() const { return reach == Reach::kUp; }
  bool is_spill() const { return standing == Standing::kSpill || standing == Standing::kStandby; }
  bool is_out() const { return has_session && (reach == Reach::kConnecting || reach == Reach::kDown); }
  bool out_for(Duration time, Instant now) const { return is_out() && now - down_since >= time; }
  bool has_expired(Duration timeout, Instant now) const {
    return reach == Reach::kDown && out_for(timeout, now);
  }
  bool takes_writes() const { return up() && standing != Standing::kDraining && !rejects_writes; }
};

struct NodeChoice {
  NodeView* node = nullptr;  // It is up.
  bool wait = false;         // There is none now, but a connection is being made.
};

class NodeSet {
 public:
  // How long a refusal is believed: in general, and while somebody waits for room.
  static constexpr Duration kRefusalTime = std::chrono::seconds{1};
  static constexpr Duration kPressingRefusalTime = std::chrono::milliseconds{50};

  enum class Need : std::uint8_t { kNone, kSome, kPressing };

  NodeSet(const StoreOptions& options, NodeControl& control);

  NodeView& operator[](NodeId id) { return nodes_[static_cast<std::size_t>(id)]; }
  const NodeView& operator[](NodeId id) const { return nodes_[static_cast<std::size_t>(id)]; }
  std::deque<NodeView>& all() { return nodes_; }
  const std::deque<NodeView>& all() const { return nodes_; }

  void on_listed(const NodeEvent& event);
  void on_connected(NodeEvent& event);
  void on_unreachable(const NodeEvent& event, Instant now);
  void on_refused(const NodeEvent& event, std::uint32_t pages, Instant now);
  void on_broken(const NodeEvent& event, Instant now);
  void on_emptied(const NodeEvent& event, Instant now);

  // Starts connecting to a node that is idle.
  void wake(NodeView& node, Instant now);
  // Destroys the channel of a node that is up. The session is then resumed.
  void cut_off(NodeView& node, std::string problem, Instant now);

  // Makes the attempts and releases that are due, and returns when to call again. A node that holds
  // nothing is tried again only if there is `need` of room.
  Instant review(Instant now, Need need);
  void note_failed_writes(Instant now);
  void forget_old_refusals(Instant now, bool pressing);
  // True if a node that is full may be about to get memory back from a job that has ended.
  bool may_soon_have_room(Instant now) const;

  // The node for one more copy of `pages`, beside those on `holders`. With `spill`, the spill directory.
  NodeChoice choose(std::uint32_t pages, std::span<const NodeId> holders, bool spill, Instant now);
  // The largest slab, up to `pages`, of which as many copies may be granted as of any. Zero if none.
  std::uint32_t largest_slab(std::uint32_t pages, bool spill) const;
  void request_grant(NodeView& node, std::uint32_t pages, std::uint32_t ticket);

  // The most that a page takes on any node.
  std::uint32_t max_record_bytes() const;
  // Call it when no node has room. If one is or was being drained, a spill directory on standby comes into
  // use, for good.
  void spill_if_drained();

  // Each node that cannot take a slab, with the reason.
  std::string describe_problems() const;

 private:
  static bool may_grant(const NodeView& node, bool spill);
  void attempt(NodeView& node, Instant now);
  Instant next_attempt(const NodeView& node, Need need) const;
  void release_retired(NodeView& node);

  const StoreOptions& options_;
  NodeControl& control_;
  Random random_;
  std::deque<NodeView> nodes_;
};

}  // namespace farheap
