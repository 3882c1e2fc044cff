// The data path to one node: a queue of pieces in each lane of its channel, posted in batches, with a
// watch on how long the node has been silent. Only the store's thread calls it.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "core/channel/channel.h"
#include "core/store/nodes/node_control.h"
#include "core/store/nodes/path_meter.h"
#include "core/store/page_store.h"

namespace farheap {

inline constexpr std::size_t kMaxPiecePages = 64;

enum class LaneKind : std::uint8_t { kUrgent, kBulk };

enum class PieceResult : std::uint8_t {
  kDone,
  kRefused,  // It failed on a channel that still works.
  kCutOff,   // The channel is gone. A write may yet land, until the session is resumed.
};

struct Piece;

class PieceOwner {
 public:
  virtual ~PieceOwner() = default;

  // May queue more pieces, on any link that is attached.
  virtual void on_finished(const Piece& piece, PieceResult outcome) = 0;
};

// Adjacent slots in one copy of a slab: what one instruction moves.
struct Piece {
  PieceOwner* owner = nullptr;
  std::uint32_t cookie = 0;  // The owner's.
  NodeId node{};
  Opcode opcode = Opcode::kRead;
  bool ends_batch = false;
  bool may_fail_over = false;  // A thread waits for it, and another node could serve it.
  RemoteArea area;
  std::uint32_t place = 0;  // Of the first page in the area.
  std::span<const PageIo> pages;
};

class NodeLink {
 public:
  static constexpr std::size_t kMaxReaped = 64;  // At a time.

  void attach(std::unique_ptr<Channel> channel);
  // Destroys the channel, and cuts off every piece.
  void detach();

  Channel* channel() const { return channel_.get(); }
  bool busy() const { return lane(LaneKind::kUrgent).busy() || lane(LaneKind::kBulk).busy(); }
  bool has_room(LaneKind which) const { return channel_ != nullptr && lane(which).has_room(); }
  // How many of `pages`, from the first, one instruction can carry.
  std::size_t fit(std::span<const PageIo> pages) const;
  bool touches(const RemoteArea& area, Opcode opcode) const;

  void enqueue(LaneKind which, const Piece& piece);
  // Somebody now waits for the bulk pieces with this owner and cookie.
  void promote(const PieceOwner* owner, std::uint32_t cookie, bool may_fail_over);

  void post(Instant now);
  // Hands finished pieces to their owners, and returns how many.
  std::size_t reap(Instant now);
  // True if `post` or `reap` would do something without waiting for the channel.
  bool has_work() const { return has_work_; }
  void note_work() { has_work_ = true; }

  // When the silence will have lasted too long; kNever if nothing is awaited.
  Instant stall_time(Duration patience, Duration failover_patience) const;
  void note_stall(Instant now);

  // The smoothed time of an urgent read. It fades without samples, so that a slow node is tried again.
  Duration latency(Instant now) const;
  Path path() const { return meter_.path(); }
  // Writes that failed since one last succeeded, counting a broken channel once.
  unsigned failed_writes() const { return failed_writes_; }
  void limit_failed_writes(unsigned most) { failed_writes_ = std::min(failed_writes_, most); }
  bool has_delivered() const { return has_delivered_; }
  // Adds the doorbells, notifications and bytes of all the channels that it has had.
  void add_counters(ChannelCounters& total) const;

 private:
  struct Entry {
    Piece piece;
    Instant posted_at;
    bool open = false;
    bool promoted = false;
  };

  // Entries from `head` to `posted` are with the channel, and from there to `tail` wait for it.
  struct Ring {
    std::vector<Entry> entries;  // A power of two.
    std::uint32_t head = 0;
    std::uint32_t posted = 0;
    std::uint32_t tail = 0;
    std::uint32_t may_fail_over = 0;
    Instant last_progress;

    Entry& at(std::uint32_t position) { return entries[position & (entries.size() - 1)]; }
    const Entry& at(std::uint32_t position) const { return entries[position & (entries.size() - 1)]; }
    bool busy() const { return head != tail; }
    bool has_room() const { return tail - head < entries.size(); }
  };

  Ring& lane(LaneKind which) { return lanes_[static_cast<std::size_t>(which)]; }
  const Ring& lane(LaneKind which) const { return lanes_[static_cast<std::size_t>(which)]; }
  bool post_batch(LaneKind which, Instant now);
  void complete(const Completion& completion, Instant now);
  static void finish(Ring& ring, Entry& entry, PieceResult outcome);

  std::unique_ptr<Channel> channel_;
  ChannelLimits limits_;
  std::array<Ring, 2> lanes_;
  std::vector<Instruction> batch_;
  std::vector<Segment> segments_;
  std::vector<Completion> completions_;
  ChannelCounters earlier_;
  PathMeter meter_;
  Duration latency_{};
  Instant latency_sampled_at_;
  unsigned failed_writes_ = 0;
  bool has_delivered_ = false;
  bool has_work_ = false;
};

}  // namespace farheap
