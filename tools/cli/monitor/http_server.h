// The HTTP server of `farheap metrics --listen`. It answers one request at a time.
#pragma once

#include <functional>
#include <string>

#include "core/base/status.h"
#include "transport/os/descriptor.h"

namespace farheap::cli {

// Returns only if it cannot go on.
Status serve_metrics(Descriptor listener, std::function<std::string()> render);

}  // namespace farheap::cli
