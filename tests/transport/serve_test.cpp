// `farheap serve` and `farheap keygen` as real processes.
#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "core/base/random.h"
#include "tests/transport/every_transport.h"
#include "tests/transport/forked.h"
#include "transport/os/socket.h"

namespace farheap::testing {
namespace {

void assert_refused(const Arguments& arguments, const char* words) {
  const Outcome outcome = run_farheap(arguments);
  cr_assert(outcome.status == 1 && outcome.out.empty() && contains(outcome.err, words), "%s",
            outcome.describe().c_str());
}

std::size_t descriptors_of(pid_t process) {
  DIR* const directory = ::opendir(("/proc/" + std::to_string(process) + "/fd").c_str());
  std::size_t count = 0;
  while (::readdir(directory) != nullptr) ++count;
  ::closedir(directory);
  return count;
}

std::uint64_t resident_bytes_of(pid_t process) {
  const std::string sizes = read_file("/proc/" + std::to_string(process) + "/statm");
  return std::stoull(sizes.substr(sizes.find(' '))) * kPageBytes;
}

[[noreturn]] void work_for_ever(const NodeProcess& node) {
  Client client{must(connect_to(node, {.hold = std::chrono::milliseconds{50}}))};
  client.region({.name = "shared", .mode = RegionMode::kOpenOrCreate, .bytes = kMiB});
  for (RemoteArea slab = client.slab();; client.session->release(std::exchange(slab, client.slab()))) {
    client.execute({.opcode = Opcode::kWrite, .area = slab}, slab.bytes);
    client.execute({.area = slab}, slab.bytes);
  }
}

void kill_clients_at_random(const NodeProcess& node, Random& random, int count) {
  constexpr int kAtOnce = 4;
  for (int killed = 0; killed < count; killed += kAtOnce) {
    std::array<pid_t, kAtOnce> clients{};
    for (pid_t& client : clients) client = start_child([&] { work_for_ever(node); });
    for (const pid_t client : clients) {
      ::usleep(random.below(8000));
      ::kill(client, SIGKILL);
      int status = 0;
      cr_assert(::waitpid(client, &status, 0) == client && WIFSIGNALED(status));
    }
  }
  cr_assert(eventually([&] {
    const NodeStats stats = stats_of(node);
    return stats.used_bytes == 0 && stats.clients == 0 && stats.connections == 1;
  }));
}

}  // namespace

TestSuite(serve, .timeout = 180);

Test(serve, keygen_writes_a_private_key_and_never_replaces_one) {
  const TemporaryDirectory directory;
  const std::string path = directory / "key";
  cr_assert(run_farheap({"keygen", path}).status == 0 &&
            run_farheap({"keygen", directory / "other"}).status == 0);
  struct stat facts{};
  cr_assert(::stat(path.c_str(), &facts) == 0 && (facts.st_mode & ALLPERMS) == 0600);
  const std::string text = read_file(path);
  cr_assert(text.starts_with("farheap-key-v1:") && text != read_file(directory / "other"));
  assert_refused({"keygen", path}, "exists");
  cr_assert(read_file(path) == text);

  const NodeProcess node{{.arguments = {"--key-file", path}}};
  must(connect_to(node, {.key = must(Key::read_file(path))}));
  ASSERT_FAILS(connect_to(node).status(), Error::kDenied, "wants a key");
}

Test(serve, bad_arguments_are_explained) {
  const TemporaryDirectory directory;
  write_file(directory / "text", "hunter2\n");
  write_file(directory / "short", "farheap-key-v1:00ff\n");
  write_file(directory / "newer", "farheap-key-v2:00ff\n");
  assert_refused({"serve", "--listen", "tcp://0.0.0.0:0"}, "--insecure");
  assert_refused({"serve", "--listen", "udp://localhost"}, "--listen");
  assert_refused({"serve", "--capacity", "200"}, "with a unit");
  assert_refused({"serve", "--max-connections", "0"}, "--max-connections");
  assert_refused({"serve", "--key-file", directory / "none"}, "No such file");
  assert_refused({"serve", "--key-file", directory / "text"}, "farheap keygen");
  assert_refused({"serve", "--key-file", directory / "short"}, "farheap keygen");
  assert_refused({"serve", "--key-file", directory / "newer"}, "another version");
  assert_refused({"serve", "--listen", "shm://" + directory / "text"}, "in use");
  cr_assert(read_file(directory / "text") == "hunter2\n");
}

Test(serve, a_socket_is_taken_over_only_from_a_dead_node_and_removed_at_the_end) {
  const TemporaryDirectory directory;
  const std::string url = "shm://" + directory / "node";
  NodeProcess first{{.listen = url}};
  assert_refused({"serve", "--listen", url}, "in use");
  first.process().signal(SIGKILL);
  first.process().wait();
  NodeProcess second{{.listen = url}};
  second.process().signal(SIGTERM);
  cr_assert(second.process().wait().status == 0 && !exists(directory / "node"));
}

Test(serve, another_user_needs_the_key_for_an_shm_socket) {
  if (::geteuid() != 0) cr_skip_test("needs root, to become another user");
  const TemporaryDirectory directory;
  const Key key = Key::generate();
  must(key.write_file(directory / "key"));
  const std::string url = "shm://@farheap-test-" + std::to_string(::getpid());
  const NodeProcess open{{.listen = url}};
  const NodeProcess keyed{{.listen = url + "-keyed", .arguments = {"--key-file", directory / "key"}}};
  cr_assert(succeeds(start_child([&] {
    checked(::setuid(kNobody), "setuid");
    verify(contains(connect_to(open).status().message(), "refuses user 65534"), "the node checks its peer");
    Client client{must(connect_to(keyed, {.key = key}))};
    client.fill(client.slab(), 1);
  })));
}

Test(serve, a_stopped_node_is_waited_out_however_much_is_released_meanwhile) {
  for (const char* scheme : {"shm", "tcp"}) {
    NodeProcess node{{.listen = scheme}};
    Client client{must(connect_to(node))};
    const RemoteArea kept = client.slab();
    client.fill(kept, 1);
    std::vector<RemoteArea> others(500);
    for (RemoteArea& slab : others) slab = client.slab(kMinSlabBytes);
    node.process().signal(SIGSTOP);
    cr_assert(::waitpid(node.process().pid(), nullptr, WUNTRACED) > 0);
    for (const RemoteArea& slab : others) client.session->release(slab);
    for (int attempt = 0; attempt < 3; ++attempt) {
      ASSERT_FAILS(client.session->resume(deadline_in(std::chrono::milliseconds{20})), Error::kTimedOut,
                   node.url());
    }
    node.process().signal(SIGCONT);
    client.resume();
    cr_assert(client.holds(kept, 1));
    cr_assert(must(client.session->query_stats(patiently())).used_bytes == kept.bytes);
  }
}

Test(serve, a_node_with_no_descriptor_left_says_so_and_recovers) {
  NodeProcess node;
  const rlimit few{16, 16};
  cr_assert(::prlimit(node.process().pid(), RLIMIT_NOFILE, &few, nullptr) == 0);
  std::vector<std::unique_ptr<Session>> sessions;
  Result<std::unique_ptr<Session>> next = connect_to(node);
  for (; next.ok(); next = connect_to(node)) sessions.push_back(std::move(*next));
  ASSERT_FAILS(next.status(), Error::kBusy, "ulimit -n");
  sessions.pop_back();
  cr_assert(eventually([&] { return connect_to(node).ok(); }));
}

Test(serve, shm_lends_many_slabs_within_64_descriptors_and_a_file_size_limit) {
  for (const bool node_is_limited : {false, true}) {
    cr_assert(succeeds(start_child([&] {
      const rlimit few{64, 64};
      const rlimit small{kPageBytes + 100, kPageBytes + 100};
      std::signal(SIGXFSZ, SIG_IGN);
      checked(::setrlimit(RLIMIT_NOFILE, &few), "setrlimit");
      if (node_is_limited) checked(::setrlimit(RLIMIT_FSIZE, &small), "setrlimit");
      const NodeProcess node{{.listen = "shm"}};
      Client client{must(connect_to(node))};
      checked(::setrlimit(RLIMIT_FSIZE, &small), "setrlimit");
      std::vector<RemoteArea> slabs{client.slab()};
      client.fill(slabs[0], 1, kMiB);
      while (slabs.size() < 200) client.fill(slabs.emplace_back(client.slab(kMinSlabBytes)), 2);
      verify(client.holds(slabs[0], 1, kMiB) && client.holds(slabs.back(), 2), "the slabs hold their bytes");
    })));
  }
}

Test(soft_roce, a_session_survives_setuid, .timeout = 120) {
  if (rdma_address().empty()) cr_skip_test("needs the Soft-RoCE device of tests/lab/in-guest");
  const NodeProcess node{{.listen = "rdma"}};
  cr_assert(succeeds(start_child([&] {
    Client client{must(connect_to(node))};
    const RemoteArea slab = client.slab();
    client.fill(slab, 1);
    checked(::setuid(kNobody), "setuid");
    if (client.execute({.area = slab}, 8) != Error::kNone) client.resume();
    verify(client.holds(slab, 1), "the slab is within reach after setuid");
  })));
}

Test(serve, two_hundred_killed_clients_leave_nothing_behind) {
  for (const char* scheme : {"shm", "tcp"}) {
    NodeProcess node{{.listen = scheme}};
    const pid_t process = node.process().pid();
    const std::size_t descriptors = descriptors_of(process);
    const std::uint64_t resident_bytes = resident_bytes_of(process);
    Random random{1};
    kill_clients_at_random(node, random, 200);
    cr_assert(eventually([&] { return descriptors_of(process) == descriptors; }));
    cr_assert(eventually([&] { return resident_bytes_of(process) < resident_bytes + 4 * kMiB; }));
  }
}

}  // namespace farheap::testing
