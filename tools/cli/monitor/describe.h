// Statistics in words, for `stat` and the summary of `run`.
#pragma once

#include <string>
#include <vector>

#include "core/stats/miss_curve.h"
#include "core/stats/snapshot.h"
#include "tools/cli/monitor/figures.h"
#include "tools/cli/monitor/nodes.h"

namespace farheap::cli {

// Each gives whole lines.
std::string describe_process(const Snapshot& snapshot);
std::string describe_node(const NodeUrl& url, const NodeStats& stats);
std::string describe_traffic(const Snapshot& snapshot, const Rates& whole_life);
std::string describe_curve(const std::vector<MissPoint>& curve);

// "  LABEL     TEXT"
std::string labelled(const std::string& label, const std::string& text);

}  // namespace farheap::cli
