// Drives a real Remote against real nodes, each on a thread of its own, through
// everything that the threads share. A plain program, so that ThreadSanitizer can run it.
#include <poll.h>

#include <cstdio>
#include <filesystem>
#include <thread>

#include "tests/store/store_driver.h"
#include "tests/support/files.h"
#include "transport/channels/disk/spill_directory.h"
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
  // It counts whole pages on nodes.
  explicit Client(Settings settings) {
    settings.compress = When::kOff;
    remote_ = std::move(*Remote::create({.settings = &settings, .counters = &counters}));
  }

  PageStore& store() override { return remote_->store(); }
  Instant now() override { return monotonic_now(); }
  void leave() { remote_->leave(); }

  RemoteCounters counters;

 private:
  void wait() override {
    if (!remote_->arm()) return;
    wait_for(remote_->data_descriptor(), POLLIN, std::min(store().next_deadline(), deadline_in(kTick)));
  }

  std::unique_ptr<Remote> remote_;
};

void read_both_ways(Client& client, std::span<const StoredPage> pages) {
  client.read(pages);
  client.run_until([&] { return client.read(pages, Transfer::Kind::kPrefetch); });
}

void copies_outlive_a_node_and_a_drain(const testing::TemporaryDirectory& directory) {
  std::array<std::optional<RunningNode>, 4> nodes;
  Settings settings{.redundancy = 2, .encrypt = When::kOn};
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

void a_full_node_spills(const testing::TemporaryDirectory& directory) {
  const RunningNode node("shm://" + directory / "small", 2 * kMiB);
  Client client({.remote = node->urls(), .spill_directory = directory.path()});
  std::vector<StoredPage> pages = client.write(kPages);
  require(client.counters.spilled_bytes.get() > 0, "nothing was spilled");
  for (int round = 0; round < 3; ++round) {
    client.overwrite(pages, 4);
    read_both_ways(client, pages);
  }
}

void with_no_node_pages_go_to_a_disk(const testing::TemporaryDirectory& directory) {
  const std::vector<std::string>& messages = capture_messages();
  Client client({.spill_directory = directory.path()});
  std::vector<StoredPage> pages = client.write(kPages);
  client.overwrite(pages, 3);
  read_both_ways(client, pages);
  require(client.counters.spilled_bytes.get() == kPages * kPageBytes, "pages are missing from the disk");
  require(messages.size() == 1 && messages[0].find(directory.path()) != std::string::npos,
          "the directory was not named once");
  require(std::filesystem::is_empty(directory.path()), "the file has a name");
}

void the_only_node_drains_to_a_disk(const testing::TemporaryDirectory& /*directory*/) {
  if (!choose_spill_directory({}).ok())
    return static_cast<void>(std::puts("# skipped: this host has no disk"));
  std::optional<RunningNode> node(std::in_place, "tcp://127.0.0.1:0", kGiB);
  Client client({.remote = (*node)->urls()});
  std::vector<StoredPage> pages = client.write(kPages);
  (*node)->set_draining(true);
  client.run_until([&] { return (*node)->stats().used_bytes == 0; });
  node.reset();
  client.overwrite(pages, 3);
  require(client.write(kPages).size() == kPages, "new pages have nowhere to go");
  read_both_ways(client, pages);
}

void scattered_frees_give_memory_back(const testing::TemporaryDirectory& directory) {
  const RunningNode first("tcp://127.0.0.1:0", kGiB);
  const RunningNode second("shm://" + directory / "node", kGiB);
  Client client(
      {.remote = {first->urls().front(), second->urls().front()}, .redundancy = 2, .encrypt = When::kOn});
  std::vector<StoredPage> kept;
  for (const StoredPage& page : client.write(4 * kPages)) {
    if (page.value % 50 == 0) kept.push_back(page);
    if (page.value % 50 != 0) client.store().release(page.slot);
  }
  client.run_until([&] { return first->stats().used_bytes + second->stats().used_bytes < 2 * 8 * kMiB; });
  read_both_ways(client, kept);
}

void room_that_a_dead_client_holds_is_waited_for(const testing::TemporaryDirectory& /*directory*/) {
  const RunningNode node("tcp://127.0.0.1:0", 16 * kMiB);
  {
    const auto dead =
        std::move(*Session::connect(node->urls().front(), {.hold = std::chrono::seconds{2}}, kNever));
    require(dead->grant_slab(16 * kMiB, kNever).ok(), "the node could not be filled");
  }
  Client client({.remote = node->urls()});
  require(client.write(kPages).size() == kPages, "the client gave up");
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

void a_node_takes_its_memory_back_from_a_client_that_left(const testing::TemporaryDirectory& /*directory*/) {
  const RunningNode node("tcp://127.0.0.1:0", kGiB);
  {
    Client client({.remote = node->urls(), .timeout = std::chrono::hours{1}});
    client.write(kPages);
    client.leave();
  }
  while (node->stats().used_bytes > 0) {
    require(node->stats().held_clients == 0, "the node holds the session");
    std::this_thread::sleep_for(kTick);
  }
}

}  // namespace
}  // namespace farheap::sim

int main() {
  using namespace farheap::sim;
  const std::array cases = {
      std::pair("copies outlive a node and a drain", &copies_outlive_a_node_and_a_drain),
      std::pair("a full node spills", &a_full_node_spills),
      std::pair("with no node pages go to a disk", &with_no_node_pages_go_to_a_disk),
      std::pair("the only node drains to a disk", &the_only_node_drains_to_a_disk),
      std::pair("scattered frees give memory back", &scattered_frees_give_memory_back),
      std::pair("room that a dead client holds is waited for", &room_that_a_dead_client_holds_is_waited_for),
      std::pair("two names for one node hold one copy", &two_names_for_one_node_hold_one_copy),
      std::pair("a node takes its memory back from a client that left",
                &a_node_takes_its_memory_back_from_a_client_that_left),
  };
  for (const auto& [name, run] : cases) {
    farheap::set_log_sink(
        {.write = [](std::string_view line) { std::fwrite(line.data(), 1, line.size(), stderr); }});
    run(farheap::testing::TemporaryDirectory());
    std::printf("ok - %s\n", name);
  }
}
