// farheap metrics: Prometheus's text, once or served.
#include <csignal>
#include <cstdio>

#include "core/settings/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/monitor/http_server.h"
#include "tools/cli/monitor/processes.h"
#include "tools/cli/monitor/prometheus.h"
#include "tools/cli/run/launch.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

// Well inside the ten seconds that Prometheus gives a scrape.
constexpr Duration kScrapePatience = std::chrono::seconds{2};

Result<NodeUrl> parse_address(std::string_view text) {
  std::string address(trim(text));
  if (parse_number(address)) address.insert(0, ":");
  if (address.starts_with(':')) address.insert(0, "127.0.0.1");
  Result<NodeUrl> url = parse_node_url("tcp://" + address);
  if (url.ok() && parse_number(address.substr(address.rfind(':') + 1))) return url;
  return Status{Error::kInvalid,
                "--listen: " + in_quotes(text) + " is not an address; write it like 127.0.0.1:9411"};
}

Result<int> serve(const std::string& listen, const std::function<std::string()>& render) {
  Result<NodeUrl> address = parse_address(listen);
  if (!address.ok()) return address.status();
  const Result<std::vector<SocketAddress>> places = resolve(*address);
  Result<Descriptor> listener = places.ok() ? listen_on(places->front()) : places.status();
  if (!listener.ok()) return within(listener.status(), "cannot listen on " + in_quotes(listen));
  address->port = local_address(listener->get()).port();
  const std::string url = to_string(*address);
  std::printf("listening http%s/metrics\n", url.substr(url.find(':')).c_str());
  std::fflush(stdout);
  std::signal(SIGPIPE, SIG_IGN);
  return serve_metrics(std::move(*listener), render);
}

Result<int> run(const Arguments& arguments) {
  const Result<Settings> settings = settings_from(arguments);
  if (!settings.ok()) return settings.status();
  const Result<SessionOptions> options = observer_options(*settings);
  if (!options.ok()) return options.status();
  const auto render = [&] {
    return to_prometheus(snapshot_all(), ask_nodes(settings->remote, *options, kScrapePatience));
  };
  if (arguments.has("listen")) return serve(arguments.value("listen"), render);
  std::fputs(render().c_str(), stdout);
  return 0;
}

}  // namespace

Command metrics_command() {
  Command command{
      .name = "metrics",
      .summary = "Give statistics to Prometheus",
      .description =
          "Prints the statistics of this user's paging processes, or everyone's for root, and of the nodes "
          "named by --remote, in Prometheus's text format.\n"
          "With --listen it serves them at /metrics instead, to anyone who can reach that address. It prints "
          "`listening URL` once it is ready.",
      .options = node_options(),
      .examples = {"farheap metrics", "farheap metrics --listen 127.0.0.1:9411 --remote tcp://localhost"},
      .run = run,
  };
  command.options.push_back({.name = "listen",
                             .value_name = "HOST:PORT",
                             .help = "Serve over HTTP. Without a host, on loopback; port 0 picks one"});
  return command;
}

}  // namespace farheap::cli
