// One of the caller's instructions, from its posting until its completion is collected.
#pragma once

#include <cstdint>
#include <vector>

#include "core/channel/channel.h"
#include "transport/api/buffers.h"
#include "transport/api/farheap.h"
#include "transport/api/regions.h"

namespace farheap::api {

struct Task {
  enum class State : std::uint8_t {
    kInactive,  // Free, held behind a fence, or finished.
    kInFlight,  // `step` is with the channel, or about to be.
    kSpinning,  // A WAIT that will read its counter again.
    kWatching,  // A WAIT for which the node watches the counter.
  };

  // Fixed for the life of the queue.
  std::uint32_t index = 0;
  Segment word;  // Registered, for what atomics and looks at a counter return.

  farheap_opcode opcode = FARHEAP_FENCE;
  State state = State::kInactive;
  OpenRegion* region = nullptr;
  Instruction step;  // What the channel does for it. A NOTIFY or a WAIT may take several in turn.
  std::vector<Segment> segments;
  farheap_completion completion{};

  // For a WAIT.
  std::uint64_t target = 0;
  Duration patience{};
  Instant deadline = kNever;
  bool expired = false;
  bool missed = false;  // It has finished by timing out.
  bool may_sleep = false;
  std::uint64_t watch_tag = 0;
};

// What an instruction is checked against.
struct Scope {
  Regions& regions;
  const Buffers& buffers;
  const ChannelLimits& limits;
  Duration timeout;
};

// Checks an instruction and fills a free task from it. Returns a code, and sets the thread's message.
int prepare(Task& task, const farheap_instruction& instruction, const Scope& scope);

}  // namespace farheap::api
