// The helper: a task that shares the program's memory but is no thread of it. Pages can be taken out only
// from inside an address space, and that is all it is for. It has descriptors and limits of its own, makes
// only raw system calls, and keeps nothing between orders, so it can be stopped and started around an exec.
//
// It also ends the program when the agent cannot serve it. The program's threads call these, one at a time
// and with their signals blocked.
#pragma once

#include <sys/un.h>

#include "preload/protocol/greeting.h"

namespace farheap::helper {

struct AgentAddress {
  sockaddr_un name{};
  socklen_t length = 0;
};

// All that a helper needs in order to join. Only `hello` and `address` matter to one with a ticket.
struct Directions {
  FirstHello introduction;
  AgentAddress address;
  const char* agent_path = nullptr;
  const char* const* agent_environment = nullptr;
};

// Why a helper could not start.
struct Failure {
  const char* step = nullptr;  // What it could not do. Null if the agent refused.
  int error = 0;
  Reply reply;
};

// Makes the library's own mapping. Zero on failure.
Page map_area();
inline SharedBlock& block_in(Page area) {
  return *reinterpret_cast<SharedBlock*>((area + area::kBlock) << kPageShift);
}

// Returns once the agent takes calls: null, or what went wrong.
const Failure* start(Directions& directions);
// Waits for a helper that has been told to quit.
void reap(Page area);

}  // namespace farheap::helper
