// Statistics in Prometheus's text format.
#pragma once

#include <string>
#include <vector>

#include "core/stats/snapshot.h"
#include "tools/cli/monitor/nodes.h"

namespace farheap::cli {

std::string to_prometheus(const std::vector<Snapshot>& processes, const std::vector<NodeAnswer>& nodes);

}  // namespace farheap::cli
