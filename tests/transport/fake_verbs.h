// A libibverbs with the manners of hardware, for a client and a node in one process. It enforces what
// Soft-RoCE lets pass, and is as unhelpful as a device may be:
//  - a place in a send queue is freed only when a later completion is polled;
//  - a write or atomic overtakes earlier reads unless it is fenced;
//  - there is no inline data unless asked for, and an empty segment is an error;
//  - the usable address is at index 3 of the second device, and the MTU is 1024;
//  - the two ends must agree on packet numbers, and on reads in flight;
//  - a client may register 8 MiB;
//  - objects are destroyed in order, and only by the process that made them.
#pragma once

#include <string>
#include <vector>

#include "transport/channels/rdma/verbs.h"

namespace farheap::testing {

const Verbs* fake_verbs();

// The rules broken since the last call.
std::vector<std::string> take_fake_violations();

// While the wire is held, posted requests wait.
void hold_fake_wire(bool held);

}  // namespace farheap::testing
