// Drives a real Remote from its two threads against real nodes, each on a thread of its own, through
// everything that the threads share. A plain program, so that ThreadSanitizer can run it.
#include <poll.h>

#include <cstdio>
#include <thread>

#include "tests/store/store_driver.h"
#include "tests/support/files.h"
#include "transport/client/remote.h"
#include "transport/os/clock.h"
#include "transport/server/node.h"

namespace farheap::sim {
namespace {

constexpr Duration kTick = std::chrono::milliseconds{10};
constexpr std::size_t kPages = 1500;

class RunningNode {
 public:
  RunningNode(const std::string& url, std::uint64_t capacity_bytes)
      : node_(std::move(*Node::create({.listen = {*parse_node_url(url)}, .capacity_bytes = capacity_bytes}))),
        thread_([this] { node_->run(); }) {}
  ~RunningNode() { node_->stop(); }

  Node* operator->() const { return node_.get(); }

 private:
  std::unique_ptr<Node> node_;
  std::jthread thread_;
};

// The caller is the pager's thread.
class Client final : public StoreDriver {
 public:
  explicit Client(const Settings& settings)
      : remote_(std::move(*Remote::create(
            {.settings = &settings, .fingerprint_key = &fingerprint_key(), .counters = &counters}))) {
    start_control();
  }

  PageStore& store() override { return remote_->store(); }
  Instant now() override { return monotonic_now(); }

  // All of a fork but the child, whose sessions end as its descriptors close.
  void begin_fork() {
    control_ = {};
    std::jthread([this] {
      const Result<std::vector<int>> descriptors = remote_->prepare_fork();
      for (const int number : *descriptors) child_descriptors_.emplace_back(number);
      remote_->resume_in_parent();
    }).join();
    start_control();
  }
  void end_child() { child_descriptors_.clear(); }

  RemoteCounters counters;

 private:
  void start_control() {
    control_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (wait_for(remote_->control_descriptor(), POLLIN, deadline_in(kTick))) remote_->control_step();
      }
    });
  }

  void wait() override {
    if (!remote_->arm()) return;
    wait_for(remote_->data_descriptor(), POLLIN, std::min(store().next_deadline(), deadline_in(kTick)));
  }

  std::unique_ptr<Remote> remote_;
  std::vector<Descriptor> child_descriptors_;
  std::jthread control_;
};

void read_both_ways(Client& client, std::span<const StoredPage> pages) {
  client.read(pages);
  client.run_until([&] { return client.read(pages, Transfer::Kind::kPrefetch); });
}

void copies_outlive_a_node_and_a_drain(const testing::TemporaryDirectory& directory) {
  std::array<std::optional<RunningNode>, 4> nodes;
  Settings settings{.redundancy = 2, .encrypt = true};
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    nodes[index].emplace(index % 2 == 0 ? "tcp://127.0.0.1:0" : "shm://" + directory / std::to_string(index),
                         kGiB);
    settings.remote.push_back((*nodes[index])->urls().front());
  }
  Client client(settings);
  std::vector<StoredPage> pages = client.write(kPages);
  nodes[0].reset();
  client.overwrite(pages, 3);
  (*nodes[1])->set_draining(true);
  client.overwrite(pages, 5);
  client.run_until(
      [&] { return (*nodes[1])->stats().used_bytes == 0 && client.counters.degraded_bytes.get() == 0; });
  nodes[1].reset();
  read_both_ways(client, pages);
}

void a_full_node_spills_across_forks(const testing::TemporaryDirectory& directory) {
  const RunningNode node("shm://" + directory / "small", 2 * kMiB);
  Client client({.remote = node->urls(), .spill_directory = directory.path()});
  std::vector<StoredPage> pages = client.write(kPages);
  require(client.counters.spilled_bytes.get() > 0, "nothing was spilled");
  for (int round = 0; round < 3; ++round) {
    client.begin_fork();
    client.overwrite(pages, 4);
    client.end_child();
    read_both_ways(client, pages);
  }
}

void two_names_for_one_node_hold_one_copy(const testing::TemporaryDirectory& /*directory*/) {
  const RunningNode node("tcp://127.0.0.1:0", kGiB);
  NodeUrl alias = node->urls().front();
  alias.host = "localhost";
  Client client({.remote = {node->urls().front(), alias}, .redundancy = 2});
  const std::vector<StoredPage> pages = client.write(kPages);
  client.run_until([&] { return client.counters.degraded_bytes.get() == kPages * kPageBytes; });
  read_both_ways(client, pages);
}

}  // namespace
}  // namespace farheap::sim

int main() {
  using namespace farheap::sim;
  farheap::set_log_sink(
      {.write = [](std::string_view line) { std::fwrite(line.data(), 1, line.size(), stderr); }});
  const std::array cases = {
      std::pair("copies outlive a node and a drain", &copies_outlive_a_node_and_a_drain),
      std::pair("a full node spills across forks", &a_full_node_spills_across_forks),
      std::pair("two names for one node hold one copy", &two_names_for_one_node_hold_one_copy),
  };
  for (const auto& [name, run] : cases) {
    run(farheap::testing::TemporaryDirectory());
    std::printf("ok - %s\n", name);
  }
}
