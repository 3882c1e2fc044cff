// What each instruction does, what is ordered, and what it costs.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <thread>

#include "core/base/random.h"
#include "tests/api/client.h"

namespace farheap::testing {
namespace {

// From here on, any system call kills the process, except to end or to read a clock that has no vDSO.
bool forbid_system_calls() {
  std::array<sock_filter, 5> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

// Returns 0 if every kind of instruction ran with system calls forbidden.
int post_and_poll_under_seccomp(const std::string& url) {
  farheap_queue* queue = nullptr;
  farheap_region region{};
  std::array<char, 64> buffer{};
  if (farheap_queue_open(url.c_str(), nullptr, &queue) != 0 ||
      farheap_region_open(queue, "quiet", 4096, FARHEAP_CREATE, &region) != 0 ||
      farheap_register(queue, buffer.data(), buffer.size()) != 0 || !forbid_system_calls()) {
    return 1;
  }
  const iovec whole{buffer.data(), buffer.size()};
  for (std::uint64_t round = 1; round <= 1000; ++round) {
    const auto make = [&](int opcode, std::uint64_t offset) {
      return farheap_instruction{opcode,        0,      region.id, offset, buffer.data(),
                                 buffer.size(), &whole, 1,         round};
    };
    const std::array batch{make(FARHEAP_WAIT, 0),
                           make(FARHEAP_WRITE, 64),
                           make(FARHEAP_GATHER, 64),
                           make(FARHEAP_COMPARE_SWAP, 8),
                           make(FARHEAP_FETCH_ADD, 8),
                           make(FARHEAP_NOTIFY, 0),
                           kFence,
                           make(FARHEAP_READ, 64),
                           make(FARHEAP_SCATTER, 64)};
    if (farheap_post(queue, batch.data(), batch.size()) != 0) return 2;
    for (std::size_t done = 0; done < batch.size();) {
      farheap_completion completion{};
      const int count = farheap_poll(queue, &completion, 1);
      if (count < 0 || completion.error != 0) return 3;
      done += count;
    }
  }
  return 0;
}

}  // namespace

ON_EACH_TRANSPORT(what_one_queue_writes_another_reads) {
  const NodeProcess node{{.listen = transport}};
  Client writer{node.url()};
  Client reader{node.url()};
  cr_assert(writer.region.created == 1 && reader.region.created == 0);
  cr_assert(reader.get(0, Client::kRegionBytes) == std::string(Client::kRegionBytes, '\0'));

  Random random{7};
  std::string model(Client::kRegionBytes, '\0');
  for (int round = 0; round < 20; ++round) {
    const std::uint64_t offset = random.below(model.size());
    std::string text(random.below(model.size() - offset + 1) >> random.below(14), '\0');
    for (char& letter : text) letter = static_cast<char>(random.below(256));
    writer.put(offset, text);
    model.replace(offset, text.size(), text);
  }
  cr_assert(reader.get(0, model.size()) == model);
  cr_assert(reader.get(model.size(), 0).empty());
}

ON_EACH_TRANSPORT(gather_and_scatter_follow_their_lists) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  std::string other = "..........";
  ASSERT_OK(farheap_register(client.queue, other.data(), other.size()));
  client.buffer.replace(0, 9, "heap far!");

  const std::array<iovec, 4> from{
      {{&client.buffer[5], 3}, {nullptr, 0}, {other.data(), 1}, {client.buffer.data(), 4}}};
  const std::array<iovec, 2> into{{{&other[7], 3}, {&other[1], 5}}};
  const auto list = [&](int opcode, std::span<const iovec> segments) {
    return farheap_instruction{.opcode = opcode,
                               .region = client.region.id,
                               .offset = 3,
                               .segments = segments.data(),
                               .segment_count = segments.size()};
  };
  ASSERT_OK(client.execute({list(FARHEAP_GATHER, from), kFence, list(FARHEAP_SCATTER, into)}));
  cr_assert(client.get(3, 8) == "far.heap");
  cr_assert(other == "..heap.far", "%s", other.c_str());
}

ON_EACH_TRANSPORT(atomics_return_the_old_word_and_lose_no_update) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  farheap_instruction swap = client.on_word(FARHEAP_COMPARE_SWAP, 8, 40);
  ASSERT_OK(client.execute(
      {swap, swap, client.on_word(FARHEAP_FETCH_ADD, 8, 2), client.on_word(FARHEAP_FETCH_ADD, 8)}));
  cr_assert((client.values == std::vector<std::uint64_t>{0, 40, 40, 42}));

  constexpr std::size_t kAdds = 200;
  Client rival{node.url()};
  const auto add = [](Client& adder) {
    ASSERT_OK(adder.execute(std::vector(kAdds, adder.on_word(FARHEAP_FETCH_ADD, 0, 1))));
  };
  std::thread thread{add, std::ref(rival)};
  add(client);
  thread.join();
  std::set<std::uint64_t> seen(client.values.begin(), client.values.end());
  seen.insert(rival.values.begin(), rival.values.end());
  cr_assert(seen.size() == 2 * kAdds && *seen.rbegin() == 2 * kAdds - 1);
}

ON_EACH_TRANSPORT(each_lane_completes_in_order_under_any_marks) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  Random random{11};
  std::vector<farheap_instruction> batch;
  for (std::uint64_t tag = 0; tag < client.info().depth; ++tag) {
    const int mark = tag + 5 < client.info().depth ? static_cast<int>(random.below(3)) : FARHEAP_UNMARKED;
    batch.push_back(with(client.on_word(FARHEAP_FETCH_ADD, mark == FARHEAP_URGENT ? 8 : 0, 1), mark, tag));
  }
  ASSERT_OK(client.post(batch));
  std::array<std::vector<std::uint64_t>, 2> lanes;
  for (const farheap_completion& completion : client.collect(batch.size())) {
    std::vector<std::uint64_t>& lane = lanes[batch[completion.tag].mark == FARHEAP_URGENT];
    cr_assert(completion.error == 0 && completion.value == lane.size());
    cr_assert(lane.empty() || lane.back() < completion.tag);
    lane.push_back(completion.tag);
  }
  farheap_completion none{};
  cr_assert(farheap_wait(client.queue, &none, 1, FARHEAP_FOREVER) == 0);
}

ON_EACH_TRANSPORT(fence_holds_back_both_lanes) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  constexpr std::size_t kHalf = Client::kRegionBytes / 2;
  for (char letter = 'a'; letter < 'k'; ++letter) {
    client.buffer.replace(0, kHalf, kHalf, letter);
    ASSERT_OK(
        client.post({with(client.copy(FARHEAP_WRITE, 0, kHalf), FARHEAP_UNMARKED, 0), with(kFence, 0, 1),
                     with(client.copy(FARHEAP_READ, kHalf - 8, 8, kHalf), FARHEAP_URGENT, 2)}));
    cr_assert(std::ranges::is_sorted(client.collect(3), {}, &farheap_completion::tag));
    cr_assert(client.buffer.substr(kHalf, 8) == std::string(8, letter));
  }
}

ON_EACH_TRANSPORT(one_instruction_is_one_work_request) {
  const NodeProcess node{{.listen = transport}};
  Client client{node.url()};
  const std::array<iovec, 2> list{{{client.buffer.data(), 100}, {&client.buffer[200], 100}}};
  for (const int opcode : {FARHEAP_READ, FARHEAP_WRITE, FARHEAP_GATHER, FARHEAP_SCATTER, FARHEAP_COMPARE_SWAP,
                           FARHEAP_FETCH_ADD, FARHEAP_NOTIFY}) {
    farheap_instruction instruction = client.copy(opcode, 0, 4096);
    instruction.segments = list.data();
    instruction.segment_count = list.size();
    const std::uint64_t before = client.info().work_requests;
    ASSERT_OK(client.execute({instruction}));
    cr_assert(client.info().work_requests == before + 1, "opcode %d", opcode);
  }

  const farheap_queue_info before = client.info();
  ASSERT_OK(client.execute(std::vector(32, client.copy(FARHEAP_WRITE, 0, 64))));
  const farheap_queue_info after = client.info();
  cr_assert(after.instructions == before.instructions + 32 &&
            after.work_requests == before.work_requests + 32);
  cr_assert(after.doorbells == before.doorbells + (transport == "shm" ? 0 : 1));
}

Test(shm, posting_and_polling_make_no_system_call, .timeout = 180) {
  const NodeProcess node{{.listen = "shm"}};
  const pid_t child = fork();
  if (child == 0) _exit(post_and_poll_under_seccomp(node.url()));
  int status = -1;
  waitpid(child, &status, 0);
  cr_assert(status == 0, "wait status %#x", status);
}

// More pieces than a tcp lane takes at once, and more bytes than its socket does.
Test(tcp, a_full_queue_of_the_longest_lists_gets_through, .timeout = 180) {
  const NodeProcess node;
  Client client{node.url()};
  std::vector<iovec> list;
  std::string wanted;
  for (std::size_t piece = 0; piece < client.info().max_segments; ++piece) {
    client.buffer.replace(piece * 200, 199, 199, static_cast<char>(piece));
    list.push_back({&client.buffer[piece * 200], 199});
    wanted.append(199, static_cast<char>(piece));
  }
  const farheap_instruction gather{.opcode = FARHEAP_GATHER,
                                   .region = client.region.id,
                                   .segments = list.data(),
                                   .segment_count = list.size()};
  ASSERT_OK(client.execute(std::vector(client.info().depth, gather)));
  cr_assert(client.get(0, wanted.size()) == wanted);
}

}  // namespace farheap::testing
