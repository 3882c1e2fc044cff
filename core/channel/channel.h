// Channel, the one seam to the network: a queue of one-sided instructions on one node's memory.
// One thread at a time drives a channel. Posting and polling never block and never allocate.
#pragma once

#include <cstdint>
#include <span>

#include "core/base/status.h"
#include "core/base/units.h"

namespace farheap {

// Memory on a node that a session may address, as its control connection granted it.
struct RemoteArea {
  std::uint64_t id = 0;  // The node's name for it, never reused while the node lives.
  std::uint64_t bytes = 0;
  std::uint64_t address = 0;  // These two mean something only to the transport that made the grant.
  std::uint32_t key = 0;
  bool writable = true;       // If not, writes and atomics fail with kDenied.
  bool takes_atomics = true;  // If not, atomics fail with kUnsupported.
};

// Local memory that `Channel::register_buffer` has prepared.
enum class BufferKey : std::uint32_t { kUnregistered = 0 };

struct Segment {
  std::byte* data = nullptr;
  std::uint32_t bytes = 0;
  BufferKey key = BufferKey::kUnregistered;
};

enum class Opcode : std::uint8_t {
  kRead,         // With several segments, a scatter.
  kWrite,        // With several segments, a gather.
  kCompareSwap,  // On an aligned 64-bit word. The old value arrives in the one 8-byte segment.
  kFetchAdd,     // Likewise.
};

// Who waits for an instruction, and so when its completion is announced.
enum class Mark : std::uint8_t {
  kNone,     // Nobody yet: announced with its batch.
  kUrgent,   // A thread: travels in a lane of its own, overtakes the others, and is announced at once.
  kBarrier,  // The last of a batch: announces everything before it.
};

struct Instruction {
  std::uint64_t tag = 0;  // Returned in the completion.
  Opcode opcode = Opcode::kRead;
  Mark mark = Mark::kNone;
  bool fence = false;  // Start only once the earlier reads and atomics of this lane are done.
  RemoteArea area;
  std::uint64_t offset = 0;
  // The list is copied by `post`; the bytes are borrowed until completion.
  std::span<const Segment> segments;
  std::uint64_t operand = 0;   // The new value, or the addend.
  std::uint64_t expected = 0;  // For kCompareSwap.
};

struct Completion {
  std::uint64_t tag = 0;
  Error error = Error::kNone;
};

struct ChannelLimits {
  std::uint32_t max_in_flight = 0;  // In each lane.
  std::uint32_t max_segments = 0;
  std::uint32_t max_instruction_bytes = 0;
  bool needs_registration = false;  // Segments must lie in registered buffers.
};

struct ChannelCounters {
  std::uint64_t instructions = 0;
  std::uint64_t work_requests = 0;  // Verbs work requests, frames or copies.
  std::uint64_t doorbells = 0;      // Posts to the device, or sends.
  std::uint64_t write_doorbells = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t notifications = 0;  // Times that completions were announced.
};

// There are two lanes, Urgent and the rest, with no order between them. In one lane, instructions
// complete in order and each sees the writes before it; a write or atomic may overtake an earlier read
// unless it is fenced. Every accepted instruction completes exactly once. After any failed instruction
// the channel may be broken: all that is in flight or posted later then completes with an error.
// Destroying a channel abandons what is in flight, and no buffer is touched afterwards.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual ChannelLimits limits() const = 0;
  virtual const ChannelCounters& counters() const = 0;

  // Set-up, not data path. The memory must never be paged, and must outlive its registration.
  virtual Result<BufferKey> register_buffer(std::span<std::byte> buffer) = 0;
  // No unfinished instruction may name the buffer. Its key may be given out again.
  virtual void unregister_buffer(BufferKey /*key*/) {}

  // Accepts a prefix of `batch`, as far as the lanes have room, with one doorbell for each lane, and
  // returns its length.
  virtual std::size_t post(std::span<const Instruction> batch) = 0;

  // Somebody now waits for an instruction that was not Urgent: announce it as soon as it is done.
  virtual void promote(std::uint64_t tag) = 0;

  // Makes progress, and returns how many completions it stored.
  virtual std::size_t poll(std::span<Completion> completions) = 0;

  // To sleep: call `arm`, and if it returns true wait until `descriptor` is readable. False means that
  // `poll` has work now. A channel that never needs waiting for has descriptor -1.
  virtual bool arm() = 0;
  virtual int descriptor() const = 0;

  virtual bool broken() const = 0;
};

}  // namespace farheap
