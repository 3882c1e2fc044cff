// The HTTP server of `farheap metrics --listen`. It is a module, loaded on demand, so that no other
// command needs or pays for cpp-httplib and the TLS and compression libraries that it brings.
#pragma once

#include <functional>
#include <string>

namespace farheap::cli {

struct MetricsService {
  std::string host;
  int port = 0;  // Zero picks one.
  std::function<void(int port)> on_listening;
  std::function<std::string()> render;  // Called from several threads.
};

// Returns only if it cannot listen, with errno set.
extern "C" [[gnu::visibility("default")]] void farheap_serve_metrics(const MetricsService& service);

}  // namespace farheap::cli
