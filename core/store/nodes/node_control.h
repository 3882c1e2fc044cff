// The store's seam to whatever opens sessions and grants slabs. That work may block, so the store only
// sends requests, and reads the answers later as events. Both streams keep their order.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/channel/channel.h"

namespace farheap {

// The control side numbers nodes from zero, without gaps.
enum class NodeId : std::uint16_t {};

enum class Standing : std::uint8_t {
  kActive,
  kDraining,  // Takes no writes, and its slabs are to move elsewhere.
  kShunned,   // Gets no new slabs. What it holds stays in use.
  kSpill,     // Not a node but the spill directory: the last resort, with one copy.
  kStandby,   // The spill directory, unused until a drain leaves pages nowhere else to go.
};

struct NodeRequest {
  enum class Kind : std::uint8_t {
    // Open or resume the session. The old channel is destroyed already. Gets kConnected or kUnreachable.
    kConnect,
    kGrant,    // A slab of `bytes`. Gets kGranted or kRefused.
    kRelease,  // Give up `areas`, now or as soon as the node can be reached. Gets no answer.
  };
  Kind kind = Kind::kConnect;
  NodeId node{};
  std::uint32_t ticket = 0;  // Returned in the answer.
  std::uint64_t bytes = 0;
  std::vector<RemoteArea> areas;
};

struct NodeEvent {
  enum class Kind : std::uint8_t {
    kListed,       // A new node, or a change to one: `text` is its name, with `standing` and `host`.
    kConnected,    // Here is a `channel`, and no write from an earlier one can land any more.
    kUnreachable,  // `text` says why.
    kBroken,       // The session's connection broke by itself.
    kEmptied,      // The session is gone with all its slabs. `text` says why.
    kGranted,      // Here is the `area`.
    kRefused,      // With `text`, and `error`: kNoRoom, kDisconnected in an outage, or another.
  };
  Kind kind = Kind::kListed;
  NodeId node{};
  std::uint32_t ticket = 0;
  Error error = Error::kNone;
  std::string text;
  Standing standing = Standing::kActive;
  std::uint64_t host = 0;  // Equal for nodes that fail together. Zero if unknown.
  std::optional<std::uint64_t> free_bytes;
  std::unique_ptr<Channel> channel;         // One that needs no registration.
  std::uint32_t record_bytes = kPageBytes;  // With it: what a page takes there. More when it is sealed.
  RemoteArea area;
  bool holds_for_absent = false;  // With kNoRoom: the node keeps memory for a client that may be dead.
};

// Called by the thread that drives the store. Neither call blocks.
class NodeControl {
 public:
  virtual ~NodeControl() = default;

  virtual void send(NodeRequest request) = 0;

  // Moves what has arrived into `events`, which is empty. Costs next to nothing when there is none.
  virtual void receive(std::vector<NodeEvent>& events) = 0;
};

}  // namespace farheap
