// What the helper's parts share. It lies in the library's own mapping, which is never paged.
#pragma once

#include "preload/base/raw.h"
#include "preload/base/sync.h"
#include "preload/helper/helper.h"
#include "preload/helper/worker_pool.h"

namespace farheap::helper {

struct State {
  // The helper's thread pointer leads here, for code that was built to look for a stack canary.
  std::array<std::uint64_t, 8> control_block{};

  enum : std::uint32_t { kEnded, kStarting, kServing };
  FutexWord stage{kEnded};  // The kernel clears it when the helper ends.
  Directions* directions = nullptr;
  Failure failure;
  Page area = 0;
  int id = 0;
  int program_id = 0;
  bool program_adopts_orphans = false;

  int program = -1;  // A pidfd.
  int socket = -1;
  OfferedDescriptors offered{};
  bool inherited_filter = false;
  WorkerPool workers;

  int& operator[](Offered which) { return offered[static_cast<std::size_t>(which)]; }
  SharedBlock& block() const { return block_in(area); }
  std::byte* address_of(Page offset) const {
    return reinterpret_cast<std::byte*>((area + offset) << kPageShift);
  }
  // Notes a failure if `result` is one, and passes on whether all is well.
  bool did(const char* step, long result) {
    if (raw::failed(result)) failure = {.step = step, .error = static_cast<int>(-result)};
    return !raw::failed(result);
  }
};
static_assert(sizeof(State) <= kPageBytes);

// In join.cpp: finds or starts the agent, and gets what the helper works with.
bool join(State& state);
// In orders.cpp.
void carry_out(State& state);
// In ending.cpp. Waits for the descriptor, and is false once the program has ended.
bool await(State& state, int descriptor, int milliseconds);
// Ends the program, and any other task in its memory.
void end_all(State& state);
// In confine.cpp: the calling thread gives up every system call that orders and ending do not need.
void confine(State& state);

}  // namespace farheap::helper
