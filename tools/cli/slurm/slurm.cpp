#include "tools/cli/slurm/slurm.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "core/settings/text.h"
#include "core/stats/counters.h"
#include "tools/cli/installation.h"
#include "tools/cli/run/launch.h"
#include "tools/cli/run/preflight.h"
#include "transport/host/proc_files.h"
#include "transport/os/clock.h"
#include "transport/os/socket.h"
#include "transport/os/system_error.h"

namespace farheap::cli {
namespace {

constexpr Duration kLenderStartTimeout = std::chrono::seconds{120};

bool is_this_host(const SlurmHost& host) {
  if (const char* name = std::getenv("SLURMD_NODENAME")) return host.name == name;
  std::array<char, HOST_NAME_MAX + 1> own{};
  gethostname(own.data(), HOST_NAME_MAX);
  const auto first_label = [](std::string_view name) { return name.substr(0, name.find('.')); };
  return first_label(own.data()) == first_label(host.host_name);
}

Result<std::vector<SlurmHost>> allocated_hosts() {
  const char* list = std::getenv("SLURM_JOB_NODELIST");
  if (std::getenv("SLURM_JOB_ID") == nullptr || list == nullptr) {
    return Status{
        Error::kInvalid,
        "--slurm works inside a Slurm allocation; run `salloc --nodes=3 farheap run --slurm -- COMMAND`, "
        "or put this command in an sbatch script"};
  }
  Result<std::vector<SlurmHost>> hosts = describe_hosts(list);
  if (hosts.ok() && hosts->size() < 2) {
    return Status{Error::kNoRoom,
                  "the allocation has no other host to borrow memory from; ask for --nodes=2 or more"};
  }
  return hosts;
}

// srun takes these for options, and no flag undoes them.
constexpr std::array kOptionsForOwnSteps = {"SLURM_EXACT", "SLURM_EXCLUSIVE", "SLURM_NTASKS_PER_GPU",
                                            "SLURM_LABELIO"};

// One task on each of `hosts`, with all that the job has there, whatever the job's own options say.
std::vector<std::string> srun_on(std::span<const SlurmHost> hosts, const std::string& step_name) {
  std::string names;
  for (const SlurmHost& host : hosts) names += (names.empty() ? "" : ",") + host.name;
  const std::string count = std::to_string(hosts.size());
  std::vector<std::string> command{"env"};
  for (const char* variable : kOptionsForOwnSteps) command.insert(command.end(), {"-u", variable});
  command.insert(command.end(), {"srun", "--job-name=" + step_name, "--nodelist=" + names, "--nodes=" + count,
                                 "--ntasks=" + count, "--ntasks-per-node=1", "--distribution=block",
                                 "--overlap", "--whole", "--mpi=none", "--export=ALL", "--quiet"});
  return command;
}

// Returns only if it fails.
Status move_to(const SlurmHost& host, const std::string& farheap) {
  if (const char* name = std::getenv("SLURMD_NODENAME");
      name != nullptr && std::getenv("SLURM_STEP_ID") != nullptr) {
    return {Error::kInvalid,
            "SLURMD_NODENAME is " + in_quotes(name) + ", which is not in SLURM_JOB_NODELIST; unset it"};
  }
  std::vector<std::string> command = srun_on({&host, 1}, "farheap-run");
  command.emplace_back("env");
  for (const std::string variable : kOptionsForOwnSteps) {
    if (const char* value = std::getenv(variable.c_str())) command.push_back(variable + "=" + value);
  }
  command.push_back(farheap);
  const std::string words = read_proc_file("/proc/self/cmdline").value_or("");
  for (std::size_t end = words.find('\0'); end < words.size() - 1; end = words.find('\0', end + 1)) {
    command.emplace_back(words.c_str() + end + 1);
  }
  execute(command);
  return {Error::kSystem, "--slurm needs Slurm's commands on the PATH"};
}

// Chooses the transport, from the line that a lender printed.
Result<NodeUrl> url_of_lender(const std::vector<SlurmHost>& hosts, std::string_view report,
                              const std::string& key_path) {
  const std::vector<std::string_view> words = split(report, ' ');
  const auto host = words.size() < 3 ? hosts.end() : std::ranges::find(hosts, words[0], &SlurmHost::name);
  if (host == hosts.end() || words[1] == kLenderFailed) {
    return Status{Error::kSystem, "the node on " + std::string{report}};
  }
  const auto url_at = [&](Scheme scheme, std::string_view port) {
    return NodeUrl{scheme, host->address, static_cast<std::uint16_t>(parse_number(port).value_or(0))};
  };
  if (const NodeUrl rdma = url_at(Scheme::kRdma, words[2]); rdma.port != 0 && has_rdma_device()) {
    const Status usable = check_nodes({.remote = {rdma}, .key_file = key_path});
    if (usable.ok()) return rdma;
    log_line("%s; using tcp for %s", usable.message().c_str(), host->name.c_str());
  }
  return url_at(Scheme::kTcp, words[1]);
}

Result<Descriptor> listen_for_tethers(const SlurmHost& own) {
  const Result<std::vector<SocketAddress>> addresses = resolve({.host = any_address_like(own), .port = 0});
  if (!addresses.ok()) return addresses.status();
  Result<Descriptor> listener = listen_on(addresses->front());
  if (listener.ok()) return listener;
  return within(listener.status(), "cannot listen for the job's nodes");
}

}  // namespace

std::string any_address_like(const SlurmHost& host) {
  return host.address.find(':') == std::string::npos ? "0.0.0.0" : "::";
}

bool has_rdma_device() { return !paths_like("/sys/class/infiniband/*").empty(); }

Result<std::unique_ptr<BorrowedMemory>> BorrowedMemory::borrow(const Arguments& arguments) {
  if (arguments.has("remote") || arguments.has("key-file")) {
    return Status{Error::kInvalid,
                  "--slurm starts its own nodes with a fresh key; leave out --remote and --key-file"};
  }
  Result<std::vector<SlurmHost>> hosts = allocated_hosts();
  if (!hosts.ok()) return hosts.status();
  const std::string farheap = command_path();
  const auto own = std::ranges::find_if(*hosts, is_this_host);
  if (own == hosts->end()) return move_to(hosts->front(), farheap);
  Result<Descriptor> tether = listen_for_tethers(*own);
  if (!tether.ok()) return tether.status();
  const NodeUrl tether_url{Scheme::kTcp, own->address, local_address(tether->get()).port()};
  hosts->erase(own);
  if (hosts->size() > RemoteCounters::kMaxNodes) {
    log_line("borrowing from only %zu of the allocation's %zu other hosts", RemoteCounters::kMaxNodes,
             hosts->size());
    hosts->resize(RemoteCounters::kMaxNodes);
  }
  const Key key = Key::generate();

  // One lender's end must not end the others: a job with copies outlives it.
  std::vector<std::string> command = srun_on(*hosts, "farheap-lender");
  command.insert(command.end(), {"--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--input=all",
                                 "--output=all", farheap, kLenderCommand, to_string(tether_url)});
  Result<SlurmTool> srun = SlurmTool::start(command);
  if (!srun.ok()) return srun.status();
  std::unique_ptr<BorrowedMemory> borrowed{new BorrowedMemory{std::move(*srun), std::move(*tether)}};
  if (Status status = borrowed->publish_key(key); !status.ok()) return status;
  if (Status status = borrowed->await_lenders(*hosts, key); !status.ok()) return status;
  return borrowed;
}

Status BorrowedMemory::await_lenders(const std::vector<SlurmHost>& hosts, const Key& key) {
  if (Status status = srun_.send(key.text()); !status.ok()) return status;
  const Instant deadline = deadline_in(kLenderStartTimeout);
  std::string urls;
  for (std::size_t started = 0; started < hosts.size();) {
    const std::optional<std::string> line = srun_.read_line(deadline);
    if (!line) {
      return {Error::kUnreachable,
              format_text("srun started %zu of %zu nodes; check that the allocation is running, "
                          "and that farheap is at the same path on every host",
                          started, hosts.size())};
    }
    const std::size_t marker = line->find(kLenderMarker);  // A site's prologue may print too.
    if (marker == std::string::npos) continue;
    const Result<NodeUrl> url = url_of_lender(hosts, line->substr(marker + kLenderMarker.size()), key_path());
    if (!url.ok()) return url.status();
    urls += (started++ == 0 ? "" : ",") + to_string(*url);
  }
  setenv("FARHEAP_REMOTE", urls.c_str(), 1);
  return {};
}

// The key is never on a disk, in a command line or in an environment, and goes when this process does.
Status BorrowedMemory::publish_key(const Key& key) {
  key_file_.reset(memfd_create("farheap-key", MFD_CLOEXEC));
  const std::string text = key.text();
  if (!key_file_.valid() || fchmod(key_file_.get(), S_IRUSR) != 0 ||
      write(key_file_.get(), text.data(), text.size()) != std::ssize(text)) {
    return system_failure("store the job's key");
  }
  setenv("FARHEAP_KEY_FILE", key_path().c_str(), 1);
  return {};
}

std::string BorrowedMemory::key_path() const {
  return format_text("/proc/%d/fd/%d", getpid(), key_file_.get());
}

}  // namespace farheap::cli
