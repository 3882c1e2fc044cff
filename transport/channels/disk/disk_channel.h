// A Channel to a DiskFile. A few threads of its own wait for the disk and do the sealing, with 860 KiB of
// buffers between them. It takes reads and writes of whole pages, and never breaks.
#pragma once

#include <memory>

#include "transport/channels/disk/disk_file.h"

namespace farheap {

// Starts the threads. `file` outlives the channel, whose destructor waits for the I/O that has begun.
Result<std::unique_ptr<Channel>> make_disk_channel(DiskFile& file);

}  // namespace farheap
