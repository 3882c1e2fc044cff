#include "tools/cli/monitor/http_server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <memory>

#include "core/base/units.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

constexpr int kClientPatienceSeconds = 5;
constexpr std::size_t kMaxHeaderBytes = 8 * kKiB;

void add_header(evhttp_request* request, const char* name, const char* value) {
  evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void send_metrics(evhttp_request* request, void* render) {
  const std::string text = (*static_cast<std::function<std::string()>*>(render))();
  add_header(request, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  if (evhttp_request_get_command(request) == EVHTTP_REQ_GET)
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data(), text.size());
  evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
}

void redirect(evhttp_request* request, void* /*unused*/) {
  add_header(request, "Location", "/metrics");
  evhttp_send_reply(request, HTTP_MOVETEMP, "Found", nullptr);
}

}  // namespace

Status serve_metrics(Descriptor listener, std::function<std::string()> render) {
  const std::unique_ptr<event_base, void (*)(event_base*)> events{event_base_new(), event_base_free};
  const std::unique_ptr<evhttp, void (*)(evhttp*)> server{events ? evhttp_new(events.get()) : nullptr,
                                                          evhttp_free};
  if (server == nullptr || evhttp_accept_socket(server.get(), listener.release()) != 0)
    return system_failure("serve HTTP");
  evhttp_set_timeout(server.get(), kClientPatienceSeconds);
  evhttp_set_max_headers_size(server.get(), kMaxHeaderBytes);
  evhttp_set_max_body_size(server.get(), 0);
  evhttp_set_allowed_methods(server.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_cb(server.get(), "/metrics", send_metrics, &render);
  evhttp_set_cb(server.get(), "/", redirect, nullptr);
  event_base_dispatch(events.get());
  return system_failure("serve HTTP");
}

}  // namespace farheap::cli
