// farheap slurm-lender: the node that `farheap run --slurm` starts on each other host of its allocation.
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/settings/quantities.h"
#include "core/settings/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/serve/node_process.h"
#include "tools/cli/slurm/slurm.h"
#include "transport/host/memory_limit.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"
#include "transport/server/node.h"

namespace farheap::cli {
namespace {

// The rest is for the node's own tables and buffers.
constexpr std::uint64_t kLentPercent = 90;

constexpr int kMaxKeyLineBytes = 256;

constexpr Duration kTetherTimeout = std::chrono::seconds{10};

std::uint64_t number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return parse_number(value != nullptr ? value : "").value_or(0);
}

// The least of what the job was given on this host, what its cgroup allows, and what is free.
std::uint64_t capacity_bytes(const SlurmHost& host) {
  std::uint64_t bytes = host_memory_bytes();
  const std::uint64_t available =
      proc_field(read_proc_file("/proc/meminfo").value_or(""), "MemAvailable:").value_or(0);
  // A cluster that does not schedule memory may leave every host's at Slurm's default, 1 MiB.
  const std::uint64_t configured = host.memory_bytes > kMiB ? host.memory_bytes : 0;
  for (const std::uint64_t limit :
       {number_in("SLURM_MEM_PER_NODE") * kMiB,
        number_in("SLURM_MEM_PER_CPU") * number_in("SLURM_CPUS_ON_NODE") * kMiB, configured, available}) {
    if (limit != 0) bytes = std::min(bytes, limit);
  }
  return round_down(bytes / 100 * kLentPercent, kMiB);
}

Result<std::unique_ptr<Node>> create_with_rdma(NodeOptions options) {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  if (geteuid() != 0 && locked.rlim_cur < options.capacity_bytes) {
    return Status{Error::kSystem, "rdma must lock all " + format_size(options.capacity_bytes) +
                                      " that is lent, and `ulimit -l` allows " +
                                      format_size(locked.rlim_cur)};
  }
  options.listen.push_back({Scheme::kRdma, options.listen.front().host, 0});
  return Node::create(std::move(options));
}

Result<std::unique_ptr<Node>> create_node(const std::string& name) {
  // Not through /dev/stdin: the pipe is Slurm's, and an ordinary user may not open it again.
  std::array<char, kMaxKeyLineBytes> line{};
  if (std::fgets(line.data(), line.size(), stdin) == nullptr)
    return Status{Error::kInvalid, "srun passed on no key"};
  const Result<Key> key = Key::parse(line.data(), "the key from srun");
  if (!key.ok()) return key.status();
  const Result<std::vector<SlurmHost>> hosts = describe_hosts(name);
  if (!hosts.ok()) return hosts.status();
  const SlurmHost& host = hosts->front();

  const std::string any = any_address_like(host);
  NodeOptions options{
      .listen = {{Scheme::kTcp, any, 0}}, .capacity_bytes = capacity_bytes(host), .key = *key};
  if (has_rdma_device()) {
    Result<std::unique_ptr<Node>> node = create_with_rdma(options);
    if (node.ok()) return node;
    log_line("%s: %s; lending over tcp", name.c_str(), node.status().message().c_str());
  }
  return Node::create(std::move(options));
}

Result<Descriptor> connect_tether(const std::string& text) {
  const Result<NodeUrl> url = parse_node_url(text);
  if (!url.ok()) return url.status();
  const Result<std::vector<SocketAddress>> addresses = resolve(*url);
  if (!addresses.ok()) return addresses.status();
  Status failure;
  for (const SocketAddress& address : *addresses) {
    Result<Descriptor> socket = connect_to(address, deadline_in(kTetherTimeout));
    if (socket.ok()) return socket;
    failure = socket.status();
  }
  return within(failure, "cannot reach the job at " + text);
}

void await_borrowers_end(const Descriptor& tether) {
  std::array<pollfd, 2> watched{{{STDIN_FILENO, POLLIN, 0}, {tether.get(), POLLIN, 0}}};
  while (poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) continue;
}

void report(const std::string& text) {
  std::printf("%s%s\n", std::string{kLenderMarker}.c_str(), text.c_str());
  std::fflush(stdout);
}

Result<int> lend(const Arguments& arguments) {
  const char* variable = std::getenv("SLURMD_NODENAME");
  if (variable == nullptr) return Status{Error::kInvalid, "this is for `farheap run --slurm` to start"};
  const std::string name = variable;

  // Slurm sends these to every step of a job, whose program needs its memory to act on them.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE})
    std::signal(number, SIG_IGN);
  raise_node_limits();
  const Result<Descriptor> tether = connect_tether(arguments.value("TETHER"));
  const Result<std::unique_ptr<Node>> created = tether.ok() ? create_node(name) : tether.status();
  if (!created.ok()) {
    report(name + " " + std::string{kLenderFailed} + " to start: " + created.status().message());
    return kFailureStatus;
  }
  Node& node = **created;

  report(format_text("%s %u %u", name.c_str(), node.urls().front().port,
                     node.urls().size() > 1 ? node.urls().back().port : 0));

  std::thread server{[&node] { node.run(); }};
  await_borrowers_end(*tether);
  node.stop();
  server.join();
  return 0;
}

}  // namespace

Command slurm_lender_command() {
  return {.name = kLenderCommand,
          .summary = "Lend this host's share of a Slurm allocation",
          .operands = {{"TETHER", "Where the borrower listens"}},
          .run = lend,
          .hidden = true};
}

}  // namespace farheap::cli
