// What the pager sees of far memory: slots that hold pages. Nodes, slabs, copies, outages, checks and
// encryption all lie behind it. Only the pager's thread calls it, and no call blocks on the network.
#pragma once

#include <cstdint>
#include <span>

#include "core/base/fingerprint.h"
#include "core/base/units.h"

namespace farheap {

// A slab id and a place in that slab. Consecutive numbers in a slab are adjacent on the node.
enum class Slot : std::uint32_t { kNone = 0 };

struct PageIo {
  std::byte* frame = nullptr;  // One aligned page of any unpaged memory; the store must not pin it.
  Slot slot = Slot::kNone;
  Fingerprint fingerprint{};
};

inline constexpr std::size_t kMaxTransferPages = 256;
inline constexpr std::size_t kMaxTransfers = 512;  // In the store at once. It queues what it cannot post.

// Pages that travel together and finish together. The caller keeps it, and its frames, until it finishes.
struct Transfer {
  enum class Kind : std::uint8_t {
    kDemand,    // A read that a thread waits for: Urgent.
    kPrefetch,  // A read that ends in a Barrier.
    kWrite,     // To slots fresh from `allocate`, ending in a Barrier. Frames are left as they were.
  };
  Kind kind = Kind::kDemand;
  std::span<PageIo> pages;
  // Set by the store. A demand read never fails: when its page cannot be had in time, the store ends
  // the process with `fatal`. A failed prefetch or write costs nothing: the caller keeps its pages and
  // releases the slots of the write, which the store reuses only when no late write can land there.
  bool failed = false;
};

enum class Room : std::uint8_t {
  kComing,  // A connection or a slab is on its way, with a deadline.
  kNone,    // Every node is full or unreachable. The store has warned, and keeps trying now and then.
};

class PageStore {
 public:
  virtual ~PageStore() = default;

  // Fills a prefix of `slots`, with consecutive ones where it can, and returns its length. The first
  // call starts connecting. After a short count, `room` says whether to wait.
  virtual std::size_t allocate(std::span<Slot> slots) = 0;
  virtual Room room() const = 0;

  // Slots are running out and no more can be had: a page that is also resident should give its slot up.
  virtual bool is_scarce() const { return false; }

  // No unfinished transfer may name the slot.
  virtual void release(Slot slot) = 0;

  // A read finishes well only when every frame matches its fingerprint; a write, when every copy that
  // can be made is acknowledged.
  virtual void submit(Transfer& transfer) = 0;

  // A thread now waits for a page of this prefetch. If it then fails, the caller makes a demand read.
  virtual void promote(Transfer& transfer) = 0;

  // Posts what was submitted, demand reads first, makes progress, and returns how many finished
  // transfers it stored. A call does a bounded share of bulk work, so that faults are not kept waiting.
  virtual std::size_t poll(Instant now, std::span<Transfer*> finished) = 0;

  // When `poll` is next due even if nothing arrives: not later than now if it has work, kNever if idle.
  virtual Instant next_deadline() const = 0;
};

}  // namespace farheap
