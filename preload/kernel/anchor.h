// Keeps a file open for as long as this address space lives. For the control thread.
//
// When a process is killed, our threads may end first, and closing the userfaultfd turns every far page
// into zeros. A thread of the program that is still inside `write` would then send those out. With the
// descriptor anchored, its call fails instead.
#pragma once

namespace farheap {

// False if this host allows neither io_uring nor AIO.
bool anchor_to_address_space(int descriptor);

}  // namespace farheap
