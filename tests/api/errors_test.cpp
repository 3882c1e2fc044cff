// Errors are values: each has a code and a message, and leaves the queue usable unless the node is gone.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tests/api/client.h"

namespace farheap::testing {
namespace {

int open_region(const Client& client, const std::string& name, std::uint64_t bytes, unsigned flags) {
  farheap_region region{};
  return farheap_region_open(client.queue, name.c_str(), bytes, flags, &region);
}

int open_queue(const char* url, const farheap_queue_options& options = {}) {
  farheap_queue* queue = nullptr;
  const int code = farheap_queue_open(url, &options, &queue);
  cr_assert((queue != nullptr) == (code == FARHEAP_OK));
  farheap_queue_close(queue);
  return code;
}

void check_bad_instructions(Client& client) {
  constexpr std::uint64_t kEnd = Client::kRegionBytes;
  ASSERT_FAILS(client.post({client.copy(FARHEAP_READ, kEnd - 7, 8)}), FARHEAP_OUT_OF_RANGE, "shared");
  ASSERT_FAILS(client.post({client.copy(FARHEAP_WRITE, UINT64_MAX - 3, 8)}), FARHEAP_OUT_OF_RANGE, "offset");
  ASSERT_FAILS(client.post({client.on_word(FARHEAP_WAIT, kEnd)}), FARHEAP_OUT_OF_RANGE, "offset");
  ASSERT_FAILS(client.post({client.on_word(FARHEAP_FETCH_ADD, 4)}), FARHEAP_INVALID, "multiple of 8");
  ASSERT_FAILS(client.post({client.on_word(FARHEAP_WAIT, 0, UINT64_MAX)}), FARHEAP_INVALID, "2^63");
  ASSERT_FAILS(client.post({client.on_word(0, 0)}), FARHEAP_INVALID, "opcode");
  ASSERT_FAILS(client.post({with(kFence, 3)}), FARHEAP_INVALID, "mark");
  ASSERT_FAILS(client.post({client.on_word(FARHEAP_GATHER, 0)}), FARHEAP_INVALID, "segments");
  ASSERT_FAILS(client.post({client.copy(FARHEAP_READ, 0, 8, kEnd - 7)}), FARHEAP_INVALID, "farheap_register");
  ASSERT_FAILS(client.post({client.copy(FARHEAP_READ, 0, SIZE_MAX)}), FARHEAP_INVALID, "split it");
  ASSERT_FAILS(client.post({{.opcode = FARHEAP_NOTIFY}}), FARHEAP_INVALID, "not open");

  const std::vector<iovec> list(client.info().max_segments + 1, {client.buffer.data(), 1});
  farheap_instruction gather = client.on_word(FARHEAP_GATHER, 0);
  gather.segments = list.data();
  gather.segment_count = list.size();
  ASSERT_FAILS(client.post({gather}), FARHEAP_INVALID, "at most");
}

}  // namespace

ON_EACH_TRANSPORT(bad_instruction_refuses_its_whole_batch) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  check_bad_instructions(client);
  const farheap_instruction add = client.on_word(FARHEAP_FETCH_ADD, 0, 1);
  ASSERT_FAILS(client.post({add, client.on_word(FARHEAP_NOTIFY, 1)}), FARHEAP_INVALID, "instruction 1");

  Client reader{node.url(), {}, FARHEAP_READ_ONLY};
  ASSERT_FAILS(reader.post({reader.copy(FARHEAP_WRITE, 0, 8)}), FARHEAP_DENIED, "only for reading");
  ASSERT_FAILS(reader.post({add}), FARHEAP_INVALID, "not open on this queue");
  cr_assert(reader.get(0, 8) == std::string(8, '\0'));

  const std::size_t depth = client.info().depth;
  ASSERT_FAILS(client.post(std::vector(depth + 1, add)), FARHEAP_INVALID, "post fewer");
  ASSERT_OK(client.post(std::vector(depth - 1, add)));
  ASSERT_FAILS(client.post({add, add}), FARHEAP_QUEUE_FULL, "room for 1");
  ASSERT_FAILS(client.execute({add}), FARHEAP_BUSY, "collect");
  ASSERT_FAILS(farheap_region_close(client.queue, client.region.id), FARHEAP_BUSY, "unfinished");
  ASSERT_FAILS(farheap_unregister(client.queue, client.buffer.data()), FARHEAP_BUSY, "collect");
  cr_assert(client.collect(depth - 1).back().value == depth - 2);

  ASSERT_OK(farheap_region_close(client.queue, client.region.id));
  ASSERT_FAILS(client.post({add}), FARHEAP_INVALID, "not open");
  ASSERT_FAILS(farheap_region_close(client.queue, client.region.id), FARHEAP_INVALID, "not open");
}

ON_EACH_TRANSPORT(region_takes_atomics_by_one_route) {
  const NodeProcess node{{.listen = transport}};
  const int other_route = transport == "rdma" ? FARHEAP_CPU_ATOMICS : FARHEAP_NIC_ATOMICS;
  Client client{node.url(), {}, static_cast<unsigned>(FARHEAP_CREATE | other_route)};
  cr_assert(client.region.atomics == other_route);
  for (const int opcode : {FARHEAP_COMPARE_SWAP, FARHEAP_FETCH_ADD, FARHEAP_NOTIFY, FARHEAP_WAIT}) {
    ASSERT_FAILS(client.post({client.on_word(opcode, 0)}), FARHEAP_UNSUPPORTED, "atomics");
  }
  client.put(0, "data");
  cr_assert(client.get(0, 4) == "data");
}

ON_EACH_TRANSPORT(buffers_are_checked_and_can_be_given_back) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  ASSERT_FAILS(farheap_register(client.queue, &client.buffer[10], 10), FARHEAP_INVALID, "overlaps");
  ASSERT_FAILS(farheap_register(client.queue, &client.region, 0), FARHEAP_INVALID, "0 bytes");
  ASSERT_FAILS(farheap_register(client.queue, &client.region, SIZE_MAX), FARHEAP_INVALID, "not mapped");
  void* const hole = mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(hole, kPageBytes);
  ASSERT_FAILS(farheap_register(client.queue, hole, 8), FARHEAP_INVALID, "not mapped");
  ASSERT_FAILS(farheap_unregister(client.queue, &client.buffer[1]), FARHEAP_INVALID, "no buffer");

  client.put(0, "kept");
  ASSERT_OK(farheap_unregister(client.queue, client.buffer.data()));
  ASSERT_FAILS(client.post({client.copy(FARHEAP_READ, 0, 4)}), FARHEAP_INVALID, "farheap_register");
  ASSERT_OK(farheap_register(client.queue, client.buffer.data(), 4));
  cr_assert(client.get(0, 4) == "kept");
}

ON_EACH_TRANSPORT(region_lives_as_long_as_it_says) {
  const NodeProcess node{{.listen = transport, .capacity = "8M"}};
  {
    Client creator{node.url()};
    creator.put(0, "gone");
    ASSERT_OK(open_region(creator, "kept", 6 * kMiB, FARHEAP_CREATE | FARHEAP_KEEP));
    ASSERT_FAILS(open_region(creator, "kept", 8, FARHEAP_CREATE | FARHEAP_EXCLUSIVE), FARHEAP_EXISTS, "kept");
    ASSERT_FAILS(open_region(creator, "kept", 7 * kMiB, 0), FARHEAP_OUT_OF_RANGE, "6291456");
  }
  Client client{node.url()};
  cr_assert(client.region.created == 1 && client.get(0, 4) == std::string(4, '\0'));
  ASSERT_FAILS(open_region(client, "second", 6 * kMiB, FARHEAP_CREATE), FARHEAP_NO_ROOM, node.url());

  farheap_region kept{};
  ASSERT_OK(farheap_region_open(client.queue, "kept", 0, 0, &kept));
  ASSERT_OK(farheap_region_remove(client.queue, "kept"));
  ASSERT_FAILS(open_region(client, "kept", 0, 0), FARHEAP_NOT_FOUND, "kept");
  ASSERT_FAILS(farheap_region_remove(client.queue, "kept"), FARHEAP_NOT_FOUND, "kept");
  ASSERT_OK(client.execute({{.opcode = FARHEAP_FETCH_ADD, .region = kept.id, .offset = kept.bytes - 8}}));
  ASSERT_OK(farheap_region_close(client.queue, kept.id));
  cr_assert(
      eventually([&] { return open_region(client, "second", 6 * kMiB, FARHEAP_CREATE) == FARHEAP_OK; }));
}

ON_EACH_TRANSPORT(wrong_key_is_denied) {
  const TemporaryDirectory directory;
  const std::string key = directory / "key";
  const std::string wrong = directory / "wrong";
  for (const std::string& file : {key, wrong}) cr_assert(run_farheap({"keygen", file}).status == 0);
  const NodeProcess node{{.listen = transport, .arguments = {"--key-file", key}}};
  ASSERT_FAILS(open_queue(node.url().c_str()), FARHEAP_DENIED, "key");
  ASSERT_FAILS(open_queue(node.url().c_str(), {.key_file = wrong.c_str()}), FARHEAP_DENIED, "key");
  ASSERT_OK(open_queue(node.url().c_str(), {.key_file = key.c_str()}));

  setenv("FARHEAP_KEY_FILE", key.c_str(), 1);
  setenv("FARHEAP_REMOTE", node.url().c_str(), 1);
  ASSERT_OK(open_queue(nullptr));
}

ON_EACH_TRANSPORT(dead_node_finishes_everything_with_an_error) {
  NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  farheap_instruction wait = client.on_word(FARHEAP_WAIT, 0, 1);
  wait.timeout_ms = FARHEAP_FOREVER;
  ASSERT_OK(client.post({wait, kFence, client.copy(FARHEAP_READ, 0, 8)}));
  node.process().signal(SIGKILL);
  for (const farheap_completion& completion : client.collect(3)) {
    ASSERT_FAILS(completion.error, FARHEAP_DISCONNECTED, node.url());
  }
  farheap_completion none{};
  ASSERT_FAILS(farheap_poll(client.queue, &none, 1), FARHEAP_DISCONNECTED, node.url());
  ASSERT_FAILS(client.post({kFence}), FARHEAP_DISCONNECTED, "open another");
  ASSERT_FAILS(open_region(client, "late", 8, FARHEAP_CREATE), FARHEAP_DISCONNECTED, node.url());
  ASSERT_OK(farheap_unregister(client.queue, client.buffer.data()));
  ASSERT_OK(farheap_region_close(client.queue, client.region.id));
}

ON_EACH_TRANSPORT(fork_child_cannot_use_or_harm_the_queue) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  ASSERT_OK(farheap_queue_descriptor(client.queue));
  const farheap_instruction add = client.on_word(FARHEAP_FETCH_ADD, 0, 1);
  const pid_t child = _Fork();
  if (child == 0) {
    farheap_completion none{};
    const bool refused = farheap_post(client.queue, &add, 1) == FARHEAP_INHERITED &&
                         farheap_wait(client.queue, &none, 1, FARHEAP_FOREVER) == FARHEAP_INHERITED &&
                         farheap_region_close(client.queue, client.region.id) == FARHEAP_INHERITED;
    farheap_queue_close(client.queue);
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  cr_assert(status == 0, "wait status %#x", status);
  ASSERT_OK(client.execute({add}));
  cr_assert(client.values[0] == 0);
  client.put(8, "mine");
  cr_assert(client.get(8, 4) == "mine");
}

Test(shm, waiting_notices_a_dead_node_that_instructions_do_not_need, .timeout = 180) {
  NodeProcess node{{.listen = "shm"}};
  Client client{node.url()};
  node.process().signal(SIGKILL);
  cr_assert(
      eventually([&] { return client.execute({client.copy(FARHEAP_READ, 0, 8)}) == FARHEAP_DISCONNECTED; }));
}

Test(tcp, stopped_node_times_out, .timeout = 180) {
  NodeProcess node;
  const farheap_queue_options options{.timeout_ms = 3000};
  Client reader{node.url(), options};
  Client opener{node.url(), options};
  node.process().signal(SIGSTOP);
  siginfo_t stopped{};
  waitid(P_PID, node.process().pid(), &stopped, WSTOPPED);
  ASSERT_OK(reader.post({reader.copy(FARHEAP_READ, 0, 8)}));
  farheap_completion none{};
  cr_assert(farheap_wait(reader.queue, &none, 1, 10) == 0);
  ASSERT_FAILS(open_region(opener, "late", 8, FARHEAP_CREATE), FARHEAP_TIMED_OUT, node.url());
  ASSERT_FAILS(reader.collect(1)[0].error, FARHEAP_TIMED_OUT, "no answer for 3s");
}

Test(tcp, regions_count_against_the_quota, .timeout = 180) {
  const NodeProcess node{{.arguments = {"--quota", "1M"}}};
  const Client client{node.url()};
  ASSERT_FAILS(open_region(client, "large", kMiB, FARHEAP_CREATE), FARHEAP_NO_ROOM, "quota");
  ASSERT_OK(open_region(client, "small", kMiB / 2, FARHEAP_CREATE));
}

Test(tcp, bad_arguments_are_errors, .timeout = 180) {
  const TemporaryDirectory directory;
  const std::string absent = "shm://" + directory / "absent";
  unsetenv("FARHEAP_REMOTE");
  ASSERT_FAILS(open_queue(nullptr), FARHEAP_INVALID, "FARHEAP_REMOTE");
  ASSERT_FAILS(open_queue("http://localhost"), FARHEAP_INVALID, "http");
  ASSERT_FAILS(open_queue(absent.c_str()), FARHEAP_UNREACHABLE, absent);
  ASSERT_FAILS(open_queue(absent.c_str(), {.timeout_ms = -1}), FARHEAP_INVALID, "timeout_ms");
  ASSERT_FAILS(farheap_queue_open(absent.c_str(), nullptr, nullptr), FARHEAP_INVALID, "farheap_queue_open");
  ASSERT_FAILS(farheap_post(nullptr, &kFence, 1), FARHEAP_INVALID, "farheap_post");

  const NodeProcess node;
  const Client client{node.url()};
  ASSERT_FAILS(farheap_post(client.queue, nullptr, 1), FARHEAP_INVALID, "null pointer");
  ASSERT_FAILS(farheap_poll(client.queue, nullptr, 1), FARHEAP_INVALID, "null pointer");
  ASSERT_FAILS(open_region(client, "", 8, FARHEAP_CREATE), FARHEAP_INVALID, "name");
  ASSERT_FAILS(open_region(client, std::string(100000, 'x'), 8, FARHEAP_CREATE), FARHEAP_INVALID, "name");
  ASSERT_FAILS(open_region(client, "empty", 0, FARHEAP_CREATE), FARHEAP_INVALID, "size");
  ASSERT_FAILS(open_region(client, "huge", UINT64_MAX, FARHEAP_CREATE), FARHEAP_NO_ROOM, node.url());
  ASSERT_FAILS(open_region(client, "odd", 8, 1U << 20), FARHEAP_INVALID, "flags");
  ASSERT_FAILS(open_region(client, "odd", 8, FARHEAP_EXCLUSIVE), FARHEAP_INVALID, "FARHEAP_CREATE");
  ASSERT_FAILS(open_region(client, "odd", 8, FARHEAP_CPU_ATOMICS | FARHEAP_NIC_ATOMICS), FARHEAP_INVALID,
               "both");
  setenv("FARHEAP_TIMEOUT", "soon", 1);
  ASSERT_FAILS(open_queue(node.url().c_str()), FARHEAP_INVALID, "FARHEAP_TIMEOUT");
}

}  // namespace farheap::testing
