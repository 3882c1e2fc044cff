// Clients that fall silent without closing anything. Keepalive takes seconds, so these are long tests.
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tests/transport/every_transport.h"
#include "tests/transport/forked.h"

namespace farheap::testing {
namespace {

// Only ever in a network namespace that the test has made for itself.
void set_loopback(bool up) {
  const Descriptor socket{::socket(AF_INET, SOCK_DGRAM, 0)};
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = up ? IFF_UP : 0;
  checked(::ioctl(socket.get(), SIOCSIFFLAGS, &request), "set the state of lo");
}

}  // namespace

TestSuite(silence, .timeout = 180);

Test(silence, a_cut_network_is_noticed_by_both_ends_and_ridden_out_within_the_hold) {
  if (::unshare(CLONE_NEWNET) != 0) cr_skip_test("needs the right to make a network namespace");
  set_loopback(true);
  Rig rig{Transport::kTcp};
  rig.session_options.hold = std::chrono::milliseconds{10};
  const Client impatient = rig.client();
  impatient.slab();
  rig.session_options.hold = std::chrono::minutes{5};
  Client patient = rig.client();
  const RemoteArea slab = patient.slab();
  patient.fill(slab, 1);

  set_loopback(false);
  cr_assert(rig.comes_to_use(slab.bytes));
  cr_assert(wait_for(impatient.session->descriptor(), POLLIN, patiently()));
  cr_assert(eventually([&] { return rig.node().stats().held_clients == 1; }));
  set_loopback(true);
  patient.resume();
  cr_assert(patient.holds(slab, 1));
}

Test(silence, a_stopped_client_keeps_its_slabs_long_past_its_hold) {
  constexpr unsigned kSecondsPastKeepalive = 10;
  const NodeProcess node;
  const pid_t child = start_child([&] {
    Client client{must(connect_to(node, {.hold = std::chrono::milliseconds{10}}))};
    const RemoteArea slab = client.slab();
    client.fill(slab, 1);
    ::raise(SIGSTOP);
    verify(client.holds(slab, 1), "the slab is still there");
  });
  cr_assert(::waitpid(child, nullptr, WUNTRACED) == child);
  ::sleep(kSecondsPastKeepalive);
  ::kill(child, SIGCONT);
  cr_assert(succeeds(child));
}

}  // namespace farheap::testing
