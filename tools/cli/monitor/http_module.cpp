#include "tools/cli/monitor/http_module.h"

#include <httplib.h>

namespace farheap::cli {
namespace {

constexpr std::size_t kThreads = 4;
constexpr time_t kClientPatienceSeconds = 5;

}  // namespace

void farheap_serve_metrics(const MetricsService& service) {
  httplib::Server server;
  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server.set_read_timeout(kClientPatienceSeconds).set_write_timeout(kClientPatienceSeconds);
  server.set_keep_alive_max_count(1).set_payload_max_length(0);
  // The default, SO_REUSEPORT, would let two servers share a port unawares.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server.Get("/metrics", [&](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content(service.render(), "text/plain; version=0.0.4; charset=utf-8");
  });
  server.Get("/", [](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_redirect("/metrics");
  });

  const int port = service.port == 0 ? server.bind_to_any_port(service.host) : service.port;
  if (port < 0 || (service.port != 0 && !server.bind_to_port(service.host, port))) return;
  service.on_listening(port);
  server.listen_after_bind();
}

}  // namespace farheap::cli
