// Keeps files open for as long as this address space lives, whatever becomes of the helper and the agent.
//
// Closing the last userfaultfd turns every far page into zeros. When a whole job is killed, a thread that is
// still inside `write` would send those out; with the descriptor anchored, its call fails instead.
#pragma once

#include <array>

namespace farheap::helper {

// Fails as the kernel does if this host allows neither io_uring nor AIO.
long anchor_to_address_space(const std::array<int, 2>& descriptors);

}  // namespace farheap::helper
