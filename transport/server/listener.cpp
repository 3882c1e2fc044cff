#include "transport/server/listener.h"

#include "transport/os/system_error.h"

#include <sys/stat.h>

namespace farheap {
namespace {

// What Debian and Ubuntu put in /etc/hosts.
constexpr const char* kOwnNameOnLoopback = "127.0.1.1";

bool has_file(const NodeUrl& url) { return url.scheme == Scheme::kShm && !url.path.starts_with('@'); }

// A node that was killed leaves its socket's file behind.
void remove_if_abandoned(const NodeUrl& url, const SocketAddress& address) {
  struct stat facts{};
  if (::lstat(url.path.c_str(), &facts) != 0 || !S_ISSOCK(facts.st_mode)) return;
  const Descriptor probe{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (::connect(probe.get(), address.get(), address.length) != 0 && errno == ECONNREFUSED)
    ::unlink(url.path.c_str());
}

Result<Descriptor> listen_safely(const NodeUrl& url, const NodeOptions& options) {
  const Result<std::vector<SocketAddress>> addresses = resolve(url);
  if (!addresses.ok()) return addresses.status();
  Result<Descriptor> socket = Descriptor{};
  for (const SocketAddress& address : *addresses) {
    if (!address.is_loopback() && !options.key && !options.insecure) {
      return Status{Error::kDenied,
                    "anybody on the network could use it; make a key with `farheap keygen FILE` and give "
                    "--key-file FILE, or say --insecure"};
    }
    if (has_file(url)) remove_if_abandoned(url, address);
    socket = listen_on(address);
    if (socket.ok() && address.ip_text() == kOwnNameOnLoopback && url.host != kOwnNameOnLoopback) {
      log_line(
          "%s is %s here, so other hosts cannot reach this node; listen on 0.0.0.0, or on an address of the "
          "network",
          url.host.c_str(), kOwnNameOnLoopback);
    }
    if (socket.ok() || socket.status().error() == Error::kExists) break;
  }
  if (socket.status().error() != Error::kExists) return socket;
  return Status{Error::kExists, socket.status().message() + "; stop what is there or choose another address"};
}

}  // namespace

Result<std::unique_ptr<Listener>> Listener::open(const NodeUrl& url, const NodeOptions& options) {
  Result<Descriptor> socket = listen_safely(url, options);
  if (!socket.ok()) return within(socket.status(), "cannot listen on " + to_string(url));
  NodeUrl bound = url;
  if (url.scheme != Scheme::kShm) bound.port = local_address(socket->get()).port();
  // With a key, any user who proves it may come in.
  if (has_file(url)) ::chmod(url.path.c_str(), options.key ? DEFFILEMODE : S_IRUSR | S_IWUSR);
  return std::make_unique<Listener>(std::move(bound), std::move(*socket));
}

Listener::~Listener() {
  if (has_file(url_)) ::unlink(url_.path.c_str());
}

}  // namespace farheap
