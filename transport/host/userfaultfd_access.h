// Gets a userfaultfd that also serves faults taken inside system calls. Any thread may call it.
#pragma once

#include "core/base/status.h"

namespace farheap {

inline constexpr const char* kUserfaultfdDevice = "/dev/userfaultfd";

// Close-on-exec, non-blocking, and before UFFDIO_API. It comes from `device_descriptor`, an open
// /dev/userfaultfd, unless that is -1; else from the system call; else from opening the device.
// A failure is one line with the cause and what an administrator can do about it.
Result<int> open_userfaultfd(int device_descriptor);

// Without that, `open_userfaultfd` refuses. It is safe in malloc.
bool has_supported_page_size();

}  // namespace farheap
