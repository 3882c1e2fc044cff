#include "transport/client/session/handshake.h"

#include "transport/os/clock.h"
#include "transport/os/entropy.h"

namespace farheap {
namespace {

using wire::KeyKind;

// Null if neither side has a key.
Result<const Key*> choose_key(KeyKind wanted, const SessionOptions& options) {
  if (wanted == KeyKind::kAdmin && options.admin_key) return &*options.admin_key;
  if (wanted == KeyKind::kOrdinary && options.key) return &*options.key;
  if (wanted != KeyKind::kNone) {
    return Status{Error::kDenied, "it wants a key; name its key file with --key-file or FARHEAP_KEY_FILE"};
  }
  if (!options.key) return static_cast<const Key*>(nullptr);
  return Status{Error::kDenied,
                "it has no key, so it cannot prove the one given here; start it with --key-file"};
}

// Anybody can put a socket at a path in /tmp. Without a key, only its owner vouches for it.
Status check_owner(int socket, const SessionOptions& options) {
  const uid_t owner = peer_credentials(socket).uid;
  if (options.key || owner == 0 || ::geteuid() == 0 || owner == ::geteuid()) return {};
  return {Error::kDenied,
          format_text("it belongs to another user (%u); start a node of your own, or share a key", owner)};
}

Result<Link> greet(Descriptor socket, const SessionOptions& options, Instant deadline) {
  Link link{std::move(socket)};
  const wire::Hello hello{.nonce = random_value<wire::Nonce>(), .as_admin = options.admin_key.has_value()};
  const Result<wire::Challenge> challenge = link.call(hello, deadline);
  if (!challenge.ok()) return challenge.status();
  const Result<const Key*> key = choose_key(challenge->key, options);
  if (!key.ok()) return key.status();
  wire::Prove prove;
  if (*key != nullptr) {
    wire::Transcript transcript{.speaker = wire::Transcript::Speaker::kNode,
                                .key = challenge->key,
                                .client_nonce = hello.nonce,
                                .node_nonce = challenge->nonce};
    if (!(*key)->verify(challenge->proof, bytes_of(transcript))) {
      const char* const kind = challenge->key == KeyKind::kAdmin ? "admin key" : "key";
      return Status{Error::kDenied,
                    format_text("wrong %s; use the file that the node was started with", kind)};
    }
    transcript.speaker = wire::Transcript::Speaker::kClient;
    prove.proof = (*key)->prove(bytes_of(transcript));
  }
  link.prepend(prove);
  return link;
}

}  // namespace

Result<Link> reach(const SocketAddress& address, const SessionOptions& options, Instant deadline) {
  Result<Descriptor> socket = connect_to(address, deadline);
  if (socket.status().error() == Error::kUnreachable) {
    return Status{Error::kUnreachable, "unreachable (" + socket.status().message() +
                                           "); check that `farheap serve` listens there"};
  }
  if (!socket.ok()) return socket.status();
  if (address.family() != AF_UNIX) {
    detect_dead_peer(socket->get(), options.hold);
  } else if (Status status = check_owner(socket->get(), options); !status.ok()) {
    return status;
  }
  return greet(std::move(*socket), options, deadline);
}

Result<Link> reach(const NodeUrl& url, const SessionOptions& options, Instant deadline,
                   SocketAddress& reached) {
  const Result<std::vector<SocketAddress>> addresses = resolve(url);
  if (!addresses.ok()) return addresses.status();
  for (std::size_t left = addresses->size();; --left) {
    reached = (*addresses)[addresses->size() - left];
    // An address that swallows packets gets only its share of the time.
    const Instant now = monotonic_now();
    Result<Link> link = reach(reached, options, now + (deadline - now) / static_cast<int>(left));
    if (left == 1 || link.status().error() != Error::kUnreachable) return link;
  }
}

}  // namespace farheap
