// What pagers see of far memory: slots that hold pages. Nodes, slabs, copies, outages, checks and
// encryption all lie behind it. One thread at a time calls it, and no call blocks on the network.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/base/fingerprint.h"
#include "core/base/units.h"
#include "core/store/path.h"

namespace farheap {

// A slab id and a place in that slab. Consecutive numbers in a slab are adjacent on the node. A page keeps
// its slot when the store moves it.
enum class Slot : std::uint32_t { kNone = 0 };

// A slot with this bit is a compressed page, and no place.
inline constexpr std::uint32_t kCompressedBit = 1U << 31;
constexpr bool is_compressed(Slot slot) { return static_cast<std::uint32_t>(slot) >= kCompressedBit; }

struct PageIo {
  std::byte* frame = nullptr;  // One aligned page of any unpaged memory; the store must not pin it.
  Slot slot = Slot::kNone;
  Fingerprint fingerprint{};
  std::uint32_t region = 0;  // For a write: equal for pages that probably hold the same kind of data.
};

inline constexpr std::size_t kMaxTransferPages = 256;
inline constexpr std::size_t kMaxTransfers = 1024;  // In the store at once. It queues what it cannot post.
inline constexpr std::size_t kMaxSlotReferences = 40'000;

struct Transfer;

// Whom the caller of `poll` hands a finished transfer to.
class TransferOwner {
 public:
  virtual void on_finished(Transfer& transfer) = 0;

 protected:
  ~TransferOwner() = default;
};

// Pages that travel together and finish together. The caller keeps it, and its frames, until it finishes.
struct Transfer {
  enum class Kind : std::uint8_t {
    kDemand,    // A read that a thread waits for: Urgent.
    kPrefetch,  // A read that ends in a Barrier.
    kWrite,     // To slots fresh from `allocate`, ending in a Barrier. Frames are left as they were, but
                // the store may put other slots in place of those.
  };
  Kind kind = Kind::kDemand;
  std::span<PageIo> pages;
  const FingerprintKey* key = nullptr;  // What a read's fingerprints were made with.
  bool may_compress = true;             // For a write.
  TransferOwner* owner = nullptr;       // The store never looks at it.
  // Set by the store. A demand read fails only when its page is lost, and `loss` is then the message for
  // the user. A failed prefetch or write costs nothing: the caller keeps its pages and releases the slots
  // of the write, which the store reuses only when no late write can land there.
  bool failed = false;
  std::string loss;
  std::size_t tier_hits = 0;  // The pages of a read that were in the compressed tier.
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
  virtual bool is_scarce() const = 0;

  // A slot is a counted reference: `allocate` gives one, `retain` adds one, up to kMaxSlotReferences, and
  // `release` drops one. The last may not be dropped while an unfinished transfer names the slot. Others
  // may come and go meanwhile, so the owner of a transfer may find that its slot has become shared.
  virtual void retain(Slot slot) = 0;
  virtual void release(Slot slot) = 0;

  // Where a page that is not compressed is now. The answer may change at any `poll`.
  virtual bool is_on_disk(Slot slot) const = 0;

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

  virtual Path path() const = 0;
};

}  // namespace farheap
