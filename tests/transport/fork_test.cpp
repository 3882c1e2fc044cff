// Sessions across a real fork, and the private node.
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>

#include "tests/transport/every_transport.h"
#include "tests/transport/forked.h"
#include "transport/os/socket.h"

namespace farheap::testing {
namespace {

// The child keeps only the descriptors that it was handed, under new numbers, and opens a channel.
pid_t fork_client(Client& client, const std::function<void()>& first, const std::function<void()>& then) {
  std::vector<Descriptor> handed = must(client.session->prepare_child(patiently()));
  return start_child([&] {
    constexpr int kFirstKept = 500;
    for (Descriptor& each : handed) each.reset(checked(::fcntl(each.get(), F_DUPFD, kFirstKept), "fcntl"));
    checked(::close_range(STDERR_FILENO + 1, kFirstKept - 1, 0), "close_range");
    // Whatever closed a number of the parent's would hit one of these.
    std::vector<int> decoys(20);
    for (int& decoy : decoys) decoy = ::dup(STDERR_FILENO);
    first();
    client.channel->forget();
    client.channel.reset();
    must(client.session->become_child(std::move(handed)));
    client.open_channel();
    verify(std::ranges::all_of(decoys, [](int decoy) { return ::close(decoy) == 0; }),
           "no stale number is closed");
    then();
  });
}

void lose_everything() {
  checked(::unshare(CLONE_NEWNET), "unshare");
  checked(::chroot("/proc/self/fdinfo"), "chroot");
  checked(::setuid(kNobody), "setuid");
}

void share_slabs_with_a_child(Client client, const std::function<void()>& first) {
  const RemoteArea shared = client.slab();
  const RemoteArea given_up = client.slab();
  client.fill(shared, 1);
  client.fill(given_up, 2);
  const pid_t child = fork_client(client, first, [&] {
    ::raise(SIGSTOP);
    verify(client.holds(shared, 1) && client.holds(given_up, 2), "the child reads its parent's slabs");
    const RemoteArea own = client.slab();
    client.fill(own, 3);
    verify(client.holds(own, 3), "the child has a slab of its own");
    verify(must(client.session->unshared_slabs(patiently())) == std::vector{given_up.id, own.id},
           "two are its alone");
    client.session->set_leaving(true);
  });
  int status = 0;
  cr_assert(::waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  client.session->release(given_up);
  cr_assert(must(client.session->unshared_slabs(patiently())).empty());
  ::kill(child, SIGCONT);
  cr_assert(succeeds(child));
  cr_assert(eventually(
      [&] { return must(client.session->unshared_slabs(patiently())) == std::vector{shared.id}; }));
  cr_assert(must(client.session->query_stats(patiently())).used_bytes == shared.bytes);
  cr_assert(client.holds(shared, 1));
}

// The process at the other end of a connection that the private node made.
pid_t private_node_of(const Client& client) {
  return peer_credentials(must(client.session->prepare_child(patiently())).front().get()).pid;
}

void assert_quiet_launch() {
  sigset_t child_signal{};
  ::sigaddset(&child_signal, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &child_signal, nullptr);
  std::array<int, 2> pipe_ends{};
  checked(::pipe(pipe_ends.data()), "pipe");
  Client client = private_client();
  ::close(pipe_ends[1]);
  verify(wait_for(pipe_ends[0], POLLIN, patiently()), "the node holds none of the program's descriptors");
  const pid_t node = private_node_of(client);
  verify(::getsid(node) != ::getsid(0), "the terminal's signals do not reach the node");
  ::kill(node, SIGTERM);
  verify(client.holds(client.slab(), 0), "the node outlasts a SIGTERM to the whole job");
  client.channel.reset();
  client.session.reset();
  const std::string executable = "/proc/" + std::to_string(node) + "/exe";
  verify(eventually([&] { return !exists(executable); }), "the node ends with its last session");
  ::sigpending(&child_signal);
  verify(::sigismember(&child_signal, SIGCHLD) == 0, "no SIGCHLD came");
  verify(::waitpid(-1, nullptr, WNOHANG) == -1, "there is no child to wait for");
}

}  // namespace

TestSuite(forking, .timeout = 120);
TestSuite(private_node, .timeout = 120);

Test(forking, a_child_shares_its_parents_slabs) {
  for (const char* scheme : {"shm", "tcp"}) {
    const NodeProcess node{{.listen = scheme}};
    share_slabs_with_a_child(Client{must(connect_to(node))}, [] {});
  }
}

Test(forking, a_child_needs_no_privilege_root_directory_or_network) {
  if (!succeeds(start_child(lose_everything))) cr_skip_test("needs the right to unshare, chroot and setuid");
  for (const char* scheme : {"shm", "tcp"}) {
    const NodeProcess node{{.listen = scheme}};
    share_slabs_with_a_child(Client{must(connect_to(node))}, lose_everything);
  }
  share_slabs_with_a_child(private_client(), lose_everything);
}

Test(forking, a_session_that_no_child_adopts_ends_with_its_descriptors) {
  const NodeProcess node;
  const Client client{must(connect_to(node))};
  client.slab();
  must(client.session->prepare_child(patiently()));
  cr_assert(eventually([&] { return must(client.session->unshared_slabs(patiently())).size() == 1; }));
}

Test(soft_roce, a_child_opens_its_own_queue_pairs_and_survives_setuid, .timeout = 120) {
  if (rdma_address().empty()) cr_skip_test("needs the Soft-RoCE device of tests/lab/in-guest");
  const NodeProcess node{{.listen = "rdma"}};
  share_slabs_with_a_child(Client{must(connect_to(node))}, [] {});
  cr_assert(succeeds(start_child([&] {
    Client client{must(connect_to(node))};
    const RemoteArea slab = client.slab();
    client.fill(slab, 1);
    checked(::setuid(kNobody), "setuid");
    if (client.execute({.area = slab}, 8) != Error::kNone) client.resume();
    verify(client.holds(slab, 1), "the slab is within reach after setuid");
  })));
}

Test(private_node, goes_unnoticed_by_its_program) { cr_assert(succeeds(start_child(assert_quiet_launch))); }

Test(private_node, goes_unnoticed_by_a_program_that_adopts_orphans) {
  cr_assert(succeeds(start_child([] {
    checked(::prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
    assert_quiet_launch();
  })));
}

Test(private_node, lends_many_slabs_within_64_descriptors_and_a_file_size_limit) {
  for (const bool limited_at_start : {false, true}) {
    cr_assert(succeeds(start_child([&] {
      const rlimit few{64, 64};
      const rlimit small{kPageBytes + 100, kPageBytes + 100};
      std::signal(SIGXFSZ, SIG_IGN);
      ::close_range(STDIN_FILENO, STDOUT_FILENO, 0);  // As on a thread with a table of its own.
      checked(::setrlimit(RLIMIT_NOFILE, &few), "setrlimit");
      if (limited_at_start) checked(::setrlimit(RLIMIT_FSIZE, &small), "setrlimit");
      Client client = private_client();
      checked(::setrlimit(RLIMIT_FSIZE, &small), "setrlimit");
      std::vector<RemoteArea> slabs{client.slab()};
      client.fill(slabs[0], 1, kMiB);
      while (slabs.size() < 200) client.fill(slabs.emplace_back(client.slab(kMinSlabBytes)), 2);
      verify(client.holds(slabs[0], 1, kMiB) && client.holds(slabs.back(), 2), "the slabs hold their bytes");
      must(client.session->prepare_child(patiently()));
    })));
  }
}

Test(private_node, a_missing_command_or_a_killed_node_is_named) {
  ASSERT_FAILS(Session::connect_private("/no/such/farheap", {}, patiently()).status(), Error::kUnreachable,
               "/no/such/farheap");
  const Client client = private_client();
  ::kill(private_node_of(client), SIGKILL);
  cr_assert(!client.session->query_stats(patiently()).ok());
  ASSERT_FAILS(client.session->resume(patiently()), Error::kNotFound, "the private node: it has ended");
}

}  // namespace farheap::testing
