// Asks nodes how they are.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/settings/settings.h"
#include "core/stats/counters.h"
#include "transport/client/session/session.h"

namespace farheap::cli {

// How long a command waits for a node that does not answer.
inline constexpr Duration kNodePatience = std::chrono::seconds{5};

struct NodeAnswer {
  NodeUrl url;
  Result<NodeStats> stats;
};

// One number of a node's statistics. The table of them yields the JSON and the metrics.
struct NodeField {
  std::string_view name;
  bool is_total;
  std::uint64_t NodeStats::* value;
  std::string_view meaning;
};
std::span<const NodeField> node_fields();

// For a tool, with the key of `settings`.
Result<SessionOptions> observer_options(const Settings& settings);

// Asks all at once, so that silent nodes cost one wait between them.
std::vector<NodeAnswer> ask_nodes(const std::vector<NodeUrl>& urls, const SessionOptions& options,
                                  Duration patience = kNodePatience);

NodeState state_of(const NodeStats& stats);

std::string to_json(const NodeUrl& url, const NodeStats& stats);

}  // namespace farheap::cli
