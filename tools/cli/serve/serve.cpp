// farheap serve: lends this host's memory.
#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/run/launch.h"
#include "tools/cli/serve/node_process.h"
#include "transport/host/memory_limit.h"
#include "transport/os/system_error.h"
#include "transport/pool/member.h"
#include "transport/wire/limits.h"

namespace farheap::cli {
namespace {

constexpr const char* kDefaultUrl = "tcp://127.0.0.1";
constexpr const char* kDefaultCapacity = "50%";
constexpr std::size_t kConnectionsPerClient = 3;

Result<std::uint64_t> parse_amount(const std::string& text) {
  Result<std::uint64_t> bytes = parse_size_or_share(text, host_memory_bytes);
  if (!bytes.ok() || *bytes >= kMinSlabBytes) return bytes;
  return Status{Error::kInvalid,
                in_quotes(text) + " is too little to lend; give a size with a unit, such as 4G"};
}

Result<std::size_t> parse_connection_limit(const std::string& text) {
  const auto count = parse_number(trim(text));
  if (count && *count >= kConnectionsPerClient) return *count;
  return Status{Error::kInvalid, format_text("%s is not a number from %zu up", in_quotes(text).c_str(),
                                             kConnectionsPerClient)};
}

Result<NodeOptions> read_options(const Arguments& arguments) {
  Status failure;
  // Leaves `into` alone if the flag is not given, and keeps the first failure.
  const auto read = [&](const std::string& flag, auto& into, auto parse) {
    if (!failure.ok() || !arguments.has(flag)) return;
    const auto value = parse(arguments.value(flag));
    if (value.ok()) into = *value;
    if (!value.ok()) failure = within(value.status(), "--" + flag);
  };
  NodeOptions options{.capacity_bytes = *parse_amount(kDefaultCapacity),
                      .insecure = arguments.has("insecure")};
  read("capacity", options.capacity_bytes, parse_amount);
  read("quota", options.quota_bytes, parse_amount);
  read("key-file", options.key, Key::read_file);
  read("admin-key-file", options.admin_key, Key::read_file);
  read("max-hold", options.max_hold, parse_duration);
  read("max-connections", options.max_connections, parse_connection_limit);
  if (!failure.ok()) return failure;

  for (const std::string& list :
       arguments.has("listen") ? arguments.values("listen") : std::vector<std::string>{kDefaultUrl}) {
    // Not parse_node_urls, which takes two URLs with port 0 for the same node.
    for (const std::string_view text : split(list, ',')) {
      if (trim(text).empty()) continue;
      const Result<NodeUrl> url = parse_node_url(text);
      if (!url.ok()) return within(url.status(), "--listen");
      options.listen.push_back(*url);
    }
  }
  if (options.listen.empty())
    return Status{Error::kInvalid, "--listen: give a URL, such as tcp://127.0.0.1:7411"};
  return options;
}

Status join_pool(const Arguments& arguments, PoolMember& member) {
  if (!arguments.has("join")) {
    return arguments.has("advertise") ? Status{Error::kInvalid, "--advertise goes with --join"} : Status{};
  }
  const Result<std::vector<NodeUrl>> seeds = parse_node_urls(arguments.value("join"));
  if (!seeds.ok()) return within(seeds.status(), "--join");
  std::optional<NodeUrl> advertised;
  if (arguments.has("advertise")) {
    const Result<NodeUrl> url = parse_node_url(arguments.value("advertise"));
    if (!url.ok()) return within(url.status(), "--advertise");
    advertised = *url;
  }
  const Status joined = member.join(*seeds, advertised);
  return joined.ok() ? joined : within(joined, "--join");
}

Result<int> serve(const Arguments& arguments) {
  if (Status status = pass_on_rdma_flags(arguments); !status.ok()) return status;
  const Result<NodeOptions> options = read_options(arguments);
  if (!options.ok()) return options.status();
  raise_node_limits();
  const Result<std::unique_ptr<Node>> node = Node::create(*options);
  if (!node.ok()) return node.status();
  if (const std::uint64_t memory = host_memory_bytes(); options->capacity_bytes > memory) {
    log_line(
        "--capacity %s is more than the %s of memory here; if clients fill it, the kernel will kill this "
        "node",
        format_size(options->capacity_bytes).c_str(), format_size(memory).c_str());
  }
  PoolMember member{**node, {options->key, options->admin_key}};
  if (Status status = join_pool(arguments, member); !status.ok()) return status;
  serve_until_stopped(**node);
  return 0;
}

}  // namespace

Command serve_command() {
  return {
      .name = "serve",
      .summary = "Lend this host's memory to programs that run under farheap",
      .description =
          "Runs a memory node, and prints `listening URL` for each address once it is ready. The node takes "
          "memory only as clients ask for it, and gives it back to the kernel when they end.\n"
          "Without a key it listens only on loopback or shm, and admits only its own user and root, unless "
          "given --insecure.\n"
          "SIGTERM drains it: it waits until its clients have moved their pages elsewhere or ended, leaves "
          "its pool if it has one, and then stops. A second SIGTERM, SIGINT or SIGHUP stops it at once, and "
          "loses what it holds.",
      .options = with_rdma_options({
          {"listen", "URL",
           "rdma://HOST[:PORT], tcp://HOST[:PORT] or shm:///SOCKET; port 0 picks one (default: "
           "tcp://127.0.0.1:7411)",
           false, true},
          {"capacity", "SIZE", "The most memory to lend (default: 50% of the cgroup's limit, else of RAM)"},
          {"quota", "SIZE",
           "The most that one client may hold. A job is one for each of its pager threads (default: no "
           "limit)"},
          {"key-file", "FILE", "The key that clients must prove, from `farheap keygen`"},
          {"join", "URLS", "Enter, as a new member, the pool of any of these nodes"},
          {"advertise", "URL", "With --join, where others reach this node (default: where it listens)"},
          {"admin-key-file", "FILE", "A second key, which changes to a pool then need"},
          {"insecure", "", "Without a key, listen beyond loopback and admit any user over tcp and rdma"},
          {"max-hold", "TIME",
           "The longest to keep the memory of a client that has lost its connection (default: 10m)"},
          {"max-connections", "COUNT",
           "The most connections at once; a tcp client takes three (default: 4096)"},
      }),
      .examples = {"farheap serve --capacity 8G",
                   "farheap serve --listen rdma://mem1:7411 --capacity 200G --key-file farheap.key"},
      .run = serve,
  };
}

}  // namespace farheap::cli
