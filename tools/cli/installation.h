// Where the other parts of this copy of farheap are. An installed tree may have been moved.
#pragma once

#include <string>

#include "core/base/status.h"

namespace farheap::cli {

// The running command itself.
std::string command_path();

Result<std::string> library_path();
Result<std::string> agent_path();

}  // namespace farheap::cli
