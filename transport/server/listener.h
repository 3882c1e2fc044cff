// One address at which a node accepts connections. The node's thread uses it.
#pragma once

#include <memory>

#include "transport/os/socket.h"
#include "transport/server/node_options.h"

namespace farheap {

class Listener {
 public:
  // Refuses to listen beyond loopback unless `options` have a key or say that it is meant.
  static Result<std::unique_ptr<Listener>> open(const NodeUrl& url, const NodeOptions& options);

  Listener(NodeUrl url, Descriptor socket) : url_(std::move(url)), socket_(std::move(socket)) {}
  Listener(const Listener&) = delete;
  // Removes a Unix socket's file.
  ~Listener();

  const NodeUrl& url() const { return url_; }
  int socket() const { return socket_.get(); }

 private:
  NodeUrl url_;
  Descriptor socket_;
};

}  // namespace farheap
