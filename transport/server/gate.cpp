#include "transport/server/gate.h"

#include "transport/os/entropy.h"
#include "transport/os/peer_user.h"
#include "transport/os/socket.h"

namespace farheap {
namespace {

using wire::KeyKind;

Status not_the_protocol() { return {Error::kMalformed, "that is not farheap's handshake"}; }

const Key& key_of(KeyKind kind, const NodeOptions& options) {
  return kind == KeyKind::kAdmin ? *options.admin_key : *options.key;
}

Status on_hello(Connection& connection, const wire::Frame& frame, const NodeOptions& options) {
  wire::Preamble preamble;
  if (frame.type != wire::Type::kHello || !wire::Reader{frame.body}.get(preamble) ||
      preamble.magic != wire::kMagic) {
    return not_the_protocol();
  }
  if (preamble.version != kProtocolVersion) {
    return {Error::kVersion, format_text("it speaks protocol version %u (farheap " FARHEAP_VERSION
                                         ") and this client version %u; install the same farheap on both",
                                         kProtocolVersion, preamble.version)};
  }
  const std::optional<wire::Hello> hello = wire::decode<wire::Hello>(frame.body);
  if (!hello) return not_the_protocol();

  wire::Challenge challenge{.key = options.key ? KeyKind::kOrdinary : KeyKind::kNone,
                            .nonce = random_value<wire::Nonce>()};
  if (hello->as_admin && options.admin_key) challenge.key = KeyKind::kAdmin;
  connection.transcript = {.speaker = wire::Transcript::Speaker::kNode,
                           .key = challenge.key,
                           .client_nonce = hello->nonce,
                           .node_nonce = challenge.nonce};
  if (challenge.key != KeyKind::kNone)
    challenge.proof = key_of(challenge.key, options).prove(bytes_of(connection.transcript));
  connection.stream.queue({.body = wire::encode(challenge)});
  connection.stage = Connection::Stage::kAwaitingProof;
  return {};
}

Status on_proof(Connection& connection, const wire::Frame& frame, const NodeOptions& options) {
  const std::optional<wire::Prove> prove = wire::decode<wire::Prove>(frame.body);
  if (frame.type != wire::Type::kProve || !prove) return not_the_protocol();
  wire::Transcript& transcript = connection.transcript;
  transcript.speaker = wire::Transcript::Speaker::kClient;
  if (transcript.key != KeyKind::kNone &&
      !key_of(transcript.key, options).verify(prove->proof, bytes_of(transcript))) {
    return {Error::kDenied, "it refused the key; use the key file that the node was started with"};
  }
  connection.is_admin = transcript.key == KeyKind::kAdmin || !options.admin_key;
  connection.stage = Connection::Stage::kGreeted;
  return {};
}

}  // namespace

Status no_descriptor_left() { return {Error::kBusy, "it has no descriptor left; raise its `ulimit -n`"}; }

Status check_user(int socket, Scheme scheme, const NodeOptions& options) {
  const bool is_unix = scheme == Scheme::kShm;
  if (options.key || (options.insecure && !is_unix)) return {};
  const std::optional<uid_t> user = is_unix ? peer_credentials(socket).uid : tcp_peer_user(socket);
  if (!user && (errno == EMFILE || errno == ENFILE)) return no_descriptor_left();
  if (!user) {
    return {Error::kDenied,
            "it has no key, and cannot tell which user is calling; give the node a key with --key-file"};
  }
  if (*user == ::geteuid() || *user == 0) return {};
  return {Error::kDenied,
          format_text("it belongs to user %u and refuses user %u; start a node of your own, or "
                      "give the node a key with --key-file",
                      ::geteuid(), *user)};
}

Status advance_handshake(Connection& connection, const wire::Frame& frame, const NodeOptions& options) {
  return connection.stage == Connection::Stage::kAwaitingHello ? on_hello(connection, frame, options)
                                                               : on_proof(connection, frame, options);
}

}  // namespace farheap
