// What `farheap run` and `farheap doctor` make sure of before a program starts.
#pragma once

#include "core/base/status.h"
#include "core/settings/settings.h"

namespace farheap::cli {

// That the report, the log and the spill directory can be written. It creates nothing.
Status check_files(const Settings& settings);

// That the key can be read, that every node answers and accepts it, and that rdma reaches those that use it.
Status check_nodes(const Settings& settings);

}  // namespace farheap::cli
