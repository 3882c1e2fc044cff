// Runs a program as a child, for a command that has work to do afterwards, while looking from outside as
// if it had been exec'ed. For a process with one thread.
#pragma once

#include <functional>

#include "core/base/status.h"

namespace farheap::cli {

// Calls `start` in a child, where it should exec or return an exit status. Passes on the signals that
// processes send to us, and gives the child's wait status. If we are killed, so is the child.
Result<int> supervise(const std::function<int()>& start);

// Dies of the signal that ended the child, or else returns its exit status.
int end_like(int wait_status);

}  // namespace farheap::cli
