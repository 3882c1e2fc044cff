// The Channel of an shm session. The client executes each instruction itself, inside `post`.
//
// Regions are mapped, so they take no system call. Mapped slabs would count in the program's resident
// size, so they are read and written through their file, each run of adjacent instructions in one call.
#pragma once

#include <memory>

#include "core/channel/channel.h"
#include "transport/channels/shm/shared_areas.h"

namespace farheap {

std::unique_ptr<Channel> make_shm_channel(std::shared_ptr<const SharedAreas> areas);

}  // namespace farheap
