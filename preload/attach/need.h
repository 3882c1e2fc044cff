// Whether a dormant process needs the agent yet. It may ask from inside `malloc`, one thread at a time.
//
// Alone, a process can judge by what it has mapped. Under a cap it must also know what the others might
// touch, so each claims what it maps as locks on /dev/zero, within a share of the cap. A mapping keeps the
// locks: they need no descriptor, and the kernel drops them however the process ends.
#pragma once

#include <cstdint>

#include "preload/attach/configuration.h"

namespace farheap::need {

// The process's private writable memory, touched or not, or its anonymous pages if those are more. Zero
// without /proc.
std::uint64_t mapped_bytes();

// How much more it may map before it asks again. Zero if it needs the agent now.
std::uint64_t leeway(const Configuration& configuration, std::uint64_t mapped_bytes);

// A fork child has no claim of its own.
void resume_in_child();

}  // namespace farheap::need
