#include "core/settings/table.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/settings/text.h"
#include "core/stats/published.h"

namespace farheap {
namespace {

constexpr unsigned kMaxRedundancy = 3;
constexpr Duration kMinTimeout = std::chrono::milliseconds{10};
constexpr Duration kMaxTimeout = std::chrono::hours{24};
constexpr std::size_t kMaxPathBytes = 4095;
constexpr std::string_view kOnWords = "1 on yes true";
constexpr std::string_view kOffWords = "0 off no false";

Status refuse(std::string_view text, const std::string& reason) {
  return {Error::kInvalid, in_quotes(text) + " " + reason};
}

bool is_one_of(std::string_view text, std::string_view words) {
  return std::ranges::count(split(words, ' '), lower(tidy(text))) != 0;
}

Result<std::uint64_t> at_least_the_minimum(std::string_view text, Result<std::uint64_t> bytes) {
  if (!bytes.ok() || *bytes >= kMinLocalBytes) return bytes;
  return refuse(text, "is too small; the least is " + format_size(kMinLocalBytes) +
                          (parse_number(tidy(text)) ? ", and a number without a unit counts bytes" : ""));
}

template <typename T>
Status store(Result<T> value, T& field) {
  if (value.ok()) field = std::move(*value);
  return value.status();
}

Status read_local(std::string_view text, HostMemory host_memory, Settings& settings) {
  if (is_one_of(text, "none")) return {};
  settings.has_local = true;
  return store(parse_local_limit(text, host_memory), settings.local_bytes);
}

Status read_job_local(std::string_view text, HostMemory host_memory, Settings& settings) {
  if (is_one_of(text, "none")) return {};
  return store(parse_local_limit(text, host_memory), settings.job_local_bytes);
}

Status read_remote_max(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  if (is_one_of(text, "none")) return {};
  return store(at_least_the_minimum(text, parse_size(text)), settings.remote_max_bytes);
}

Status read_remote(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  if (Status status = store(parse_node_urls(text), settings.remote); !status.ok()) return status;
  if (settings.remote.empty())
    return refuse(text, "names no node; leave it unset to use a disk of this host");
  if (settings.remote.size() > RemoteCounters::kMaxNodes) {
    return refuse(text, format_text("names too many nodes; the most is %zu", RemoteCounters::kMaxNodes));
  }
  if (std::ranges::count(settings.remote, 0, &NodeUrl::port) != 0) {
    return refuse(text, "has port 0; write the port that `farheap serve` printed");
  }
  return {};
}

Status read_redundancy(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  const std::uint64_t copies = parse_number(tidy(text)).value_or(0);
  if (copies < 1 || copies > kMaxRedundancy)
    return refuse(text, "is not a number of copies; write 1, 2 or 3");
  settings.redundancy = static_cast<unsigned>(copies);
  return {};
}

Status read_threads(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  if (is_one_of(text, "auto")) return {};
  const std::uint64_t threads = parse_number(tidy(text)).value_or(0);
  if (threads < 1 || threads > PublishedJob::kMaxThreads)
    return refuse(text, format_text("is not a number of threads; write auto, or from 1 to %zu",
                                    PublishedJob::kMaxThreads));
  settings.threads = static_cast<unsigned>(threads);
  return {};
}

Status read_timeout(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  if (Status status = store(parse_duration(text), settings.timeout); !status.ok()) return status;
  if (settings.timeout >= kMinTimeout && settings.timeout <= kMaxTimeout) return {};
  return refuse(text, "is out of range; write a duration from " + format_duration(kMinTimeout) + " to " +
                          format_duration(kMaxTimeout));
}

Status read_eviction(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  if (!is_one_of(text, "auto move protect"))
    return refuse(text, "is not a route; write auto, move or protect");
  if (is_one_of(text, "move")) settings.eviction = EvictionRoute::kMove;
  if (is_one_of(text, "protect")) settings.eviction = EvictionRoute::kWriteProtect;
  return {};
}

template <When Settings::* kField>
Status read_when(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  if (is_one_of(text, kOnWords)) {
    settings.*kField = When::kOn;
  } else if (is_one_of(text, kOffWords)) {
    settings.*kField = When::kOff;
  } else if (!is_one_of(text, "auto")) {
    return refuse(text, "is not a choice; write auto, 1 or 0");
  }
  return {};
}

template <bool Settings::* kField>
Status read_switch(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  settings.*kField = is_one_of(text, kOnWords);
  if (settings.*kField || is_one_of(text, kOffWords)) return {};
  return refuse(text, "is neither on nor off; write 1 or 0");
}

template <std::vector<std::string> Settings::* kField>
Status read_programs(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  for (const std::string_view name : split(tidy(text), ',')) (settings.*kField).emplace_back(name);
  return (settings.*kField).empty() ? refuse(text, "names no program; write it like python3,java") : Status{};
}

Status read_rdma_device(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  const std::string_view whole = tidy(text);
  const std::string_view name = whole.substr(0, whole.find(':'));
  const std::uint64_t port = name == whole ? 0 : parse_number(whole.substr(name.size() + 1)).value_or(0);
  if (name.empty() || name.find_first_of(" ,/") != std::string_view::npos ||
      (name != whole && (port < 1 || port > UINT8_MAX)))
    return refuse(text, "is not one device; write it like mlx5_0 or mlx5_0:1");
  settings.rdma.device = name;
  settings.rdma.port = static_cast<std::uint8_t>(port);
  return {};
}

Status read_partition_key(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  const std::string digits = lower(tidy(text));
  const char* const end = digits.data() + digits.size();
  std::uint16_t key = 0;
  if (!digits.starts_with("0x") || std::from_chars(&digits[2], end, key, 16).ptr != end || key % 0x8000 == 0)
    return refuse(text, "is not a partition key; write it like 0x8001");
  settings.rdma.partition_key = key;
  return {};
}

template <std::uint8_t RdmaSettings::* kField, unsigned kMost>
Status read_rdma_number(std::string_view text, HostMemory /*host_memory*/, Settings& settings) {
  const std::uint64_t number = parse_number(tidy(text)).value_or(kMost + 1);
  if (number > kMost) return refuse(text, format_text("is out of range; write a number from 0 to %u", kMost));
  settings.rdma.*kField = static_cast<std::uint8_t>(number);
  return {};
}

constexpr auto kSettings = std::to_array<SettingInfo>({
    {.variable = "FARHEAP_LOCAL",
     .value_name = "SIZE",
     .meaning =
         "Local memory that each process may keep: a size such as 512M or 1.5G, or a share such as 50%",
     .by_default = "none: the cgroup's limit, else the host's memory, is shared by all",
     .read = read_local,
     .mistaken_for = "LOCAL_LIMIT LOCAL_MAX LOCAL_MEMORY LOCAL_SIZE LOCAL_BYTES"},
    {.variable = "FARHEAP_JOB_LOCAL",
     .value_name = "SIZE",
     .meaning = "Local memory that the process and its descendants may keep together, shared by need",
     .by_default = "none",
     .read = read_job_local,
     .mistaken_for = "LOCAL_JOB JOB_LIMIT"},
    {.variable = "FARHEAP_REMOTE",
     .value_name = "URLS",
     .meaning = "Nodes, with commas between them: rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///SOCKET",
     .by_default = "none: pages go to a disk of this host",
     .read = read_remote,
     .mistaken_for = "REMOTE_URL"},
    {.variable = "FARHEAP_REMOTE_MAX",
     .value_name = "SIZE",
     .meaning = "Most remote memory that a job may take for each of its paging processes",
     .by_default = "none",
     .read = read_remote_max,
     .mistaken_for = "MAX_REMOTE REMOTE_LIMIT"},
    {.variable = "FARHEAP_REDUNDANCY",
     .value_name = "COPIES",
     .meaning = "Copies of each page, on distinct nodes: 1, 2 or 3",
     .by_default = "1",
     .read = read_redundancy},
    {.variable = "FARHEAP_SPILL",
     .value_name = "DIRECTORY",
     .meaning = "Directory that takes pages when no node has room",
     .by_default = "with no node, or for a drain: $TMPDIR or /tmp unless RAM backs it, else /var/tmp",
     .path = &Settings::spill_directory,
     .mistaken_for = "SPILL_DIR"},
    {.variable = "FARHEAP_STRICT",
     .meaning = "With no room anywhere, end the process with a message rather than keep pages local and warn",
     .by_default = "off",
     .read = read_switch<&Settings::strict>},
    {.variable = "FARHEAP_TIMEOUT",
     .value_name = "DURATION",
     .meaning = "How long to wait for the only copy of a page, such as 500ms, 30s or 5m",
     .by_default = "60s",
     .read = read_timeout},
    {.variable = "FARHEAP_KEY_FILE",
     .value_name = "FILE",
     .meaning = "Shared key that nodes and clients prove to each other",
     .by_default = "none",
     .path = &Settings::key_file,
     .mistaken_for = "KEY KEY_PATH"},
    {.variable = "FARHEAP_ENCRYPT",
     .value_name = "WHEN",
     .meaning = "Encrypt pages: 1 for all, 0 for none, or auto for those that leave the host or reach a disk",
     .by_default = "auto",
     .read = read_when<&Settings::encrypt>,
     .mistaken_for = "ENCRYPTION",
     .bare_value = "1"},
    {.variable = "FARHEAP_COMPRESS",
     .value_name = "WHEN",
     .meaning = "Compress pages, and keep the warm ones local: 1, 0, or auto for where that is faster",
     .by_default = "auto",
     .read = read_when<&Settings::compress>,
     .mistaken_for = "COMPRESSION",
     .bare_value = "1"},
    {.variable = "FARHEAP_ONLY",
     .value_name = "NAMES",
     .meaning = "Page only these programs of the job, with commas between them",
     .by_default = "all",
     .read = read_programs<&Settings::only>},
    {.variable = "FARHEAP_EXCEPT",
     .value_name = "NAMES",
     .meaning = "Leave these programs of the job alone, with commas between them",
     .by_default = "none",
     .read = read_programs<&Settings::except>,
     .mistaken_for = "EXCLUDE"},
    {.variable = "FARHEAP_REPORT",
     .value_name = "FILE",
     .meaning = "File to which each process that paged appends one line of JSON as it ends",
     .by_default = "none",
     .path = &Settings::report_file,
     .mistaken_for = "REPORT_FILE"},
    {.variable = "FARHEAP_LOG",
     .value_name = "FILE",
     .meaning = "File to which messages are appended",
     .by_default = "standard error",
     .path = &Settings::log_file,
     .mistaken_for = "LOG_FILE"},
    {.variable = "FARHEAP_EVICTION",
     .value_name = "ROUTE",
     .meaning =
         "How pages are taken out: move (Linux 6.8 or later), protect, or auto for move where it is safe",
     .by_default = "auto",
     .read = read_eviction},
    {.variable = "FARHEAP_THREADS",
     .value_name = "COUNT",
     .meaning = "Most threads that page a job at once, up to 16",
     .by_default = "auto: one for each two cores that the job may use",
     .read = read_threads},
    {.variable = "FARHEAP_RDMA_DEVICE",
     .value_name = "DEVICE",
     .meaning = "RDMA device of this host, and perhaps its port, such as mlx5_0 or mlx5_0:2",
     .by_default = "the one that has the connection's address",
     .read = read_rdma_device},
    {.variable = "FARHEAP_RDMA_PKEY",
     .value_name = "KEY",
     .meaning = "InfiniBand partition, such as 0x8001",
     .by_default = "that of the IPoIB interface, else the port's first",
     .read = read_partition_key},
    {.variable = "FARHEAP_RDMA_SERVICE_LEVEL",
     .value_name = "LEVEL",
     .meaning = "Service level of what this host sends over RDMA, from 0 to 15",
     .by_default = "0",
     .read = read_rdma_number<&RdmaSettings::service_level, 15>,
     .mistaken_for = "RDMA_SL"},
    {.variable = "FARHEAP_RDMA_TRAFFIC_CLASS",
     .value_name = "CLASS",
     .meaning = "Traffic class of what this host sends over RoCE, from 0 to 255: four times the DSCP",
     .by_default = "0",
     .read = read_rdma_number<&RdmaSettings::traffic_class, 255>,
     .mistaken_for = "RDMA_TC RDMA_TOS"},
});

}  // namespace

std::string SettingInfo::flag() const {
  std::string name = lower(variable.substr(kVariablePrefix.size()));
  std::ranges::replace(name, '_', '-');
  return name;
}

Status SettingInfo::apply(std::string_view text, HostMemory host_memory, Settings& settings) const {
  if (read != nullptr) return read(text, host_memory, settings);
  if (text.size() > kMaxPathBytes) {
    return refuse(text, format_text("is too long; a path has at most %zu bytes", kMaxPathBytes));
  }
  settings.*path = tidy(text);
  return {};
}

std::span<const SettingInfo> all_settings() { return kSettings; }

const SettingInfo* find_setting(std::string_view variable) {
  const auto* const found = std::ranges::find(kSettings, variable, &SettingInfo::variable);
  return found == kSettings.end() ? nullptr : found;
}

Result<std::uint64_t> parse_local_limit(std::string_view text, HostMemory host_memory) {
  return at_least_the_minimum(text, parse_size_or_share(text, host_memory));
}

}  // namespace farheap
