#include "tools/cli/monitor/nodes.h"

#include <array>
#include <thread>

#include "core/stats/json_writer.h"
#include "core/stats/snapshot.h"
#include "transport/os/clock.h"

namespace farheap::cli {
namespace {

constexpr auto kFields = std::to_array<NodeField>({
    {"capacity_bytes", false, &NodeStats::capacity_bytes, "Memory that the node may lend"},
    {"used_bytes", false, &NodeStats::used_bytes, "Memory lent as slabs and regions"},
    {"region_bytes", false, &NodeStats::region_bytes, "Memory lent as named regions"},
    {"quota_bytes", false, &NodeStats::quota_bytes, "The most that one client may take; 0 for no quota"},
    {"clients", false, &NodeStats::clients, "Sessions of clients"},
    {"held_clients", false, &NodeStats::held_clients, "Sessions kept while their connection is broken"},
    {"connections", false, &NodeStats::connections, "Open connections"},
    {"slabs", false, &NodeStats::slabs, "Slabs lent"},
    {"regions", false, &NodeStats::regions, "Named regions"},
    {"refusals", true, &NodeStats::refusals, "Strangers, bad requests and excess connections refused"},
    {"instructions", true, &NodeStats::instructions, "Instructions executed for tcp clients"},
    {"read_bytes", true, &NodeStats::bytes_read, "Bytes that tcp clients have read"},
    {"written_bytes", true, &NodeStats::bytes_written, "Bytes that tcp clients have written"},
    {"notifications", true, &NodeStats::notifications, "Notices of completion sent to tcp clients"},
});

}  // namespace

std::span<const NodeField> node_fields() { return kFields; }

Result<SessionOptions> observer_options(const Settings& settings) {
  const Result<std::optional<Key>> key = Key::of(settings);
  if (!key.ok()) return key.status();
  return SessionOptions{.key = *key, .hold = Duration::zero(), .name = "farheap", .observer = true};
}

std::vector<NodeAnswer> ask_nodes(const std::vector<NodeUrl>& urls, const SessionOptions& options,
                                  Duration patience) {
  const Instant deadline = deadline_in(patience);
  std::vector<NodeAnswer> answers(urls.size(), {{}, NodeStats{}});
  {
    std::vector<std::jthread> askers;
    askers.reserve(urls.size());
    for (std::size_t index = 0; index < urls.size(); ++index) {
      askers.emplace_back(
          [&, index] { answers[index] = {urls[index], query_node(urls[index], options, deadline)}; });
    }
  }
  return answers;
}

NodeState state_of(const NodeStats& stats) {
  if (stats.draining) return NodeState::kDraining;
  return stats.used_bytes >= stats.capacity_bytes ? NodeState::kFull : NodeState::kUp;
}

std::string to_json(const NodeUrl& url, const NodeStats& stats) {
  JsonObject json;
  json.count("version", kReportVersion).text("url", to_string(url)).text("state", name_of(state_of(stats)));
  json.text("host", stats.host).text("release", stats.version);
  for (const NodeField& field : kFields) json.count(field.name, stats.*field.value);
  return json.finish();
}

}  // namespace farheap::cli
