// A libibverbs with the manners of hardware, for a client and a node in one process. It enforces what
// Soft-RoCE lets pass, and is as unhelpful as a device may be:
//  - a place in a send queue is freed only when a later completion is polled;
//  - a write or atomic overtakes earlier reads unless it is fenced;
//  - there is no inline data unless asked for, and an empty segment is an error;
//  - the first device is iWARP, the usable address is at index 3 of the third, and the MTU is 1024;
//  - the two ends must agree on packet numbers, and on reads in flight;
//  - a client may register 8 MiB;
//  - objects are destroyed in order, and only by the process that made them.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "transport/channels/rdma/verbs.h"

namespace farheap::testing {

const Verbs* fake_verbs();

// The rules broken since the last call.
std::vector<std::string> take_fake_violations();

// As when an address is removed and added.
void move_fake_address();
// Adds the devices ib0 and ib1. The second has this GUID, and each has the partitions 0xffff, 0x0002 and
// 0x8002.
inline constexpr std::array<std::uint8_t, 8> kFakeGuid{0, 0, 0, 0, 0, 0, 0, 4};
void add_fake_infiniband();
// What the queue pair that was connected last was given.
ibv_qp_attr last_fake_path();

// While the wire is held, posted requests wait.
void hold_fake_wire(bool held);

}  // namespace farheap::testing
