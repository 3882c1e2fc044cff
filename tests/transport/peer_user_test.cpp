// Who is at the other end of a loopback connection, and whom a node without a key admits.
#include "transport/os/peer_user.h"

#include <poll.h>
#include <sys/fsuid.h>

#include "tests/transport/every_transport.h"
#include "tests/transport/forked.h"

namespace farheap::testing {
namespace {

SocketAddress address_of(const char* host, std::uint16_t port) {
  return must(resolve({.scheme = Scheme::kTcp, .host = host, .port = port})).front();
}

void check_connection(const char* listening_at, const char* calling) {
  const Result<Descriptor> listener = listen_on(address_of(listening_at, 0));
  if (!listener.ok()) cr_skip_test("needs IPv6 on loopback");
  // A socket belongs to the file system user who made it, which only root can change.
  const uid_t user = ::geteuid() == 0 ? kNobody : ::geteuid();
  ::setfsuid(user);
  Descriptor caller =
      must(connect_to(address_of(calling, local_address(listener->get()).port()), patiently()));
  ::setfsuid(::geteuid());
  cr_assert(wait_for(listener->get(), POLLIN, patiently()));
  const Descriptor accepted = accept_from(listener->get());
  cr_assert(tcp_peer_user(accepted.get()) == user && tcp_peer_user_by_proc(accepted.get()) == user, "%s",
            calling);
  if (exists("/sys/module/tcp_diag")) cr_assert(tcp_peer_user_by_netlink(accepted.get()) == user);
  caller.reset();
  cr_assert_not(tcp_peer_user(accepted.get()).has_value(), "a closed socket passed for somebody's");
}

}  // namespace

TestSuite(peer_user, .timeout = 120);

Test(peer_user, is_found_over_ipv4) { check_connection("127.0.0.1", "127.0.0.1"); }

Test(peer_user, is_found_over_ipv6_and_through_mapped_addresses) {
  check_connection("::1", "::1");
  check_connection("127.0.0.1", "::ffff:127.0.0.1");
  check_connection("::ffff:127.0.0.1", "127.0.0.1");
}

Test(peer_user, another_user_needs_the_key_or_an_insecure_node) {
  if (::geteuid() != 0) cr_skip_test("needs root, to become another user");
  const TemporaryDirectory directory;
  const Key key = Key::generate();
  must(key.write_file(directory / "key"));
  const NodeProcess keyless;
  const NodeProcess keyed{{.arguments = {"--key-file", directory / "key"}}};
  const NodeProcess insecure{{.arguments = {"--insecure"}}};
  cr_assert(succeeds(start_child([&] {
    checked(::setuid(kNobody), "setuid");
    verify(contains(connect_to(keyless).status().message(), "refuses user 65534"),
           "the node checks its peer");
    Client{must(connect_to(keyed, {.key = key}))}.slab();
    Client{must(connect_to(insecure))}.slab();
  })));
}

}  // namespace farheap::testing
