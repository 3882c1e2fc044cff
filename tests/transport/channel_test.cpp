// What channel.h promises, on every transport.
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "core/base/random.h"
#include "tests/transport/every_transport.h"

namespace farheap::testing {
namespace {

// Instructions, and the segment lists that they point to.
struct Batch {
  void add(Instruction instruction, std::vector<Segment> segments) {
    instruction.tag = instructions.size();
    instruction.segments = lists.emplace_back(std::move(segments));
    instructions.push_back(instruction);
  }

  std::deque<std::vector<Segment>> lists;
  std::vector<Instruction> instructions;
};

void assert_all_succeed_in_order(const std::vector<Completion>& completions) {
  std::uint64_t next = 0;
  cr_assert(std::ranges::all_of(
      completions, [&](const Completion& each) { return each.error == Error::kNone && each.tag == next++; }));
}

// Adds instructions of random shape on distinct parts of the buffer, and applies them to two models.
void add_random_round(Random& random, Client& client, const RemoteArea& area, std::vector<std::byte>& remote,
                      std::vector<std::byte>& local, Batch& batch) {
  constexpr std::size_t kRoundBytes = 256 * kKiB;
  for (std::size_t used = 0; used < kRoundBytes;) {
    const Opcode opcode = random.one_in(2) ? Opcode::kRead : Opcode::kWrite;
    const std::uint64_t offset = random.below(area.bytes / 2);
    std::vector<Segment> segments;
    std::uint64_t at = offset;
    for (std::uint64_t left = 1 + random.below(3); left > 0; --left) {
      const std::size_t bytes = random.below(random.one_in(8) ? 40'000 : 3000);
      if (opcode == Opcode::kRead) std::copy_n(&remote[at], bytes, &local[used]);
      if (opcode == Opcode::kWrite) std::copy_n(&local[used], bytes, &remote[at]);
      segments.push_back(client.segment(used, bytes));
      at += bytes;
      used += bytes + random.below(2);
    }
    const Mark mark = random.one_in(10) ? Mark::kBarrier : Mark::kNone;
    batch.add(
        {.opcode = opcode, .mark = mark, .fence = opcode == Opcode::kWrite, .area = area, .offset = offset},
        segments);
  }
}

}  // namespace

ON_EVERY_TRANSPORT(a_slab_starts_as_zeros_and_keeps_what_is_written) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  cr_assert(client.holds(slab, 0));
  client.fill(slab, 1, slab.bytes);
  cr_assert(client.holds(slab, 1, slab.bytes));
  cr_assert(client.channel->counters().bytes_written == slab.bytes);
}

ON_EVERY_TRANSPORT(random_gathers_and_scatters_match_a_model) {
  Client client = rig.client();
  const RemoteArea region =
      client.region({.name = "model", .mode = RegionMode::kCreate, .bytes = 256 * kKiB});
  for (const RemoteArea& area : {client.slab(256 * kKiB), region}) {
    std::vector<std::byte> remote(area.bytes);
    for (std::uint64_t seed = 1; seed <= (rig.transport == Transport::kRdma ? 2 : 30); ++seed) {
      Random random{seed};
      std::vector<std::byte> local = pattern(seed, Client::kBufferBytes / 2);
      std::ranges::copy(local, client.buffer.begin());
      Batch batch;
      add_random_round(random, client, area, remote, local, batch);
      assert_all_succeed_in_order(client.run(batch.instructions));
      cr_assert(std::memcmp(local.data(), client.buffer.data(), local.size()) == 0, "seed %lu", seed);
    }
  }
}

ON_EVERY_TRANSPORT(a_fenced_write_waits_for_the_read_before_it) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  constexpr std::size_t kBytes = 300 * kKiB;
  client.fill(slab, 1, kBytes);
  std::ranges::fill(client.buffer, std::byte{0});
  Batch batch;
  batch.add({.area = slab}, {client.segment(0, kBytes)});
  batch.add(
      {.opcode = Opcode::kWrite, .mark = Mark::kBarrier, .fence = true, .area = slab, .offset = kBytes - 64},
      {client.segment(kBytes, 64)});
  assert_all_succeed_in_order(client.run(batch.instructions));
  cr_assert(std::memcmp(client.buffer.data(), pattern(1, kBytes).data(), kBytes) == 0);
  cr_assert(client.word(slab, kBytes - 8) == 0);
}

ON_EVERY_TRANSPORT(atomics_return_the_old_value) {
  Client client = rig.client();
  const RemoteArea region =
      client.region({.name = "word", .mode = RegionMode::kCreate, .bytes = 64, .atomics = rig.own_atomics()});
  for (const RemoteArea& area : {client.slab(), region}) {
    const auto old_value = [&](Opcode opcode, std::uint64_t operand, std::uint64_t expected) {
      cr_assert(client.execute(
                    {.opcode = opcode, .area = area, .offset = 16, .operand = operand, .expected = expected},
                    8) == Error::kNone);
      return client.first_word_of_buffer();
    };
    cr_assert(old_value(Opcode::kFetchAdd, 5, 0) == 0);
    cr_assert(old_value(Opcode::kCompareSwap, 9, 4) == 5);
    cr_assert(old_value(Opcode::kCompareSwap, 9, 5) == 5);
    cr_assert(client.word(area, 16) == 9);
  }
}

ON_EVERY_TRANSPORT(a_full_lane_takes_a_prefix_and_leaves_the_other_open) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  const std::size_t room = client.channel->limits().max_in_flight;
  Batch batch;
  for (std::size_t index = 0; index < 2 * room; ++index)
    batch.add({.area = slab, .offset = 64 * index}, {client.segment(8 * index, 8)});
  cr_assert(client.channel->post(batch.instructions) == room);
  Instruction urgent = batch.instructions.back();
  urgent.mark = Mark::kUrgent;
  cr_assert(client.channel->post({&urgent, 1}) == 1);
  std::vector<Completion> completions = client.await(room + 1);
  cr_assert(std::erase_if(completions, [&](const Completion& each) { return each.tag == urgent.tag; }) == 1);
  assert_all_succeed_in_order(completions);
  assert_all_succeed_in_order(client.run(batch.instructions));
}

ON_EVERY_TRANSPORT(a_chain_takes_one_doorbell) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  Batch batch;
  constexpr std::size_t kChain = 24;
  for (std::size_t index = 0; index < kChain; ++index) {
    const Mark mark = index + 1 == kChain ? Mark::kBarrier : Mark::kNone;
    batch.add({.opcode = Opcode::kWrite, .mark = mark, .area = slab, .offset = 256 * index},
              {client.segment(512 * index, 256)});
  }
  assert_all_succeed_in_order(client.run(batch.instructions));
  const ChannelCounters& counters = client.channel->counters();
  cr_assert(counters.instructions == kChain && counters.doorbells == 1 && counters.write_doorbells == 1);
  cr_assert(counters.work_requests == (rig.transport == Transport::kShm ? 1 : kChain));
  if (rig.is_rdma()) cr_assert(counters.notifications == 1);
}

ON_EVERY_TRANSPORT(an_unmarked_instruction_completes_for_a_caller_that_only_polls) {
  Client client = rig.client();
  Batch batch;
  batch.add({.area = client.slab()}, {client.segment(0, 8)});
  cr_assert(client.channel->post(batch.instructions) == 1);
  Completion completion{.error = Error::kInvalid};
  cr_assert(eventually([&] { return client.channel->poll({&completion, 1}) == 1; }));
  cr_assert(completion.error == Error::kNone);
}

ON_EVERY_TRANSPORT(an_idle_channel_lets_its_thread_sleep) {
  Client client = rig.client();
  client.fill(client.slab(), 1);
  // A device may raise the event for a completion after that has been polled.
  cr_assert(eventually([&] {
    return client.channel->arm() && !wait_for(client.channel->descriptor(), POLLIN, monotonic_now());
  }));
}

ON_EVERY_TRANSPORT(bad_instructions_fail_in_order_and_break_nothing) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  const Segment word = client.segment(0, 8);
  Batch batch;
  batch.add({.area = slab}, {word});
  batch.add({.area = slab, .offset = slab.bytes - 7}, {word});
  batch.add({.opcode = Opcode::kWrite, .area = slab, .offset = ~std::uint64_t{3}}, {word});
  batch.add({.opcode = Opcode::kFetchAdd, .area = slab, .offset = 4}, {word});
  batch.add({.area = slab}, std::vector<Segment>(client.channel->limits().max_segments + 1, word));
  batch.add({.area = slab, .offset = slab.bytes - 8}, {word});
  batch.add({.mark = Mark::kBarrier, .area = slab, .offset = slab.bytes}, {word});
  const std::vector expected{Error::kNone,    Error::kOutOfRange, Error::kOutOfRange, Error::kInvalid,
                             Error::kInvalid, Error::kNone,       Error::kOutOfRange};
  const std::vector<Completion> completions = client.run(batch.instructions);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    cr_assert(completions[index].tag == index && completions[index].error == expected[index],
              "instruction %zu", index);
  }
  cr_assert(!client.channel->broken());
}

ON_EVERY_TRANSPORT(an_offset_past_the_real_end_of_a_slab_is_refused) {
  Client client = rig.client();
  RemoteArea inflated = client.slab();
  const RemoteArea next = client.slab();
  inflated.bytes *= 4;
  std::ranges::fill(client.buffer, std::byte{1});
  const Error error =
      client.execute({.opcode = Opcode::kWrite, .area = inflated, .offset = next.bytes}, kPageBytes);
  cr_assert(error == (rig.is_rdma() ? Error::kDenied : Error::kOutOfRange), "%s", describe(error));
  client.resume();
  cr_assert(client.holds(next, 0));
}

ON_EVERY_TRANSPORT(another_clients_slab_is_refused) {
  Client owner = rig.client();
  const RemoteArea slab = owner.slab();
  owner.fill(slab, 1);
  Client stranger = rig.client();
  stranger.slab();
  for (const Opcode opcode : {Opcode::kRead, Opcode::kWrite, Opcode::kFetchAdd}) {
    cr_assert(stranger.execute({.opcode = opcode, .area = slab, .operand = 1}, 8) == Error::kDenied);
    cr_assert(stranger.first_word_of_buffer() == 0);
    stranger.resume();
  }
  cr_assert(owner.holds(slab, 1));
}

ON_EVERY_TRANSPORT(a_released_slab_is_refused_and_its_successor_is_zeros) {
  rig.node_options.capacity_bytes = kMiB;
  Client client = rig.client();
  const RemoteArea first = client.slab();
  client.fill(first, 1);
  client.session->release(first);
  const RemoteArea second = client.slab();
  cr_assert(client.holds(second, 0));
  cr_assert(client.execute({.area = first}, 8) == Error::kDenied);
}

ON_EVERY_NETWORK(when_the_node_goes_every_instruction_still_completes) {
  Client client = rig.client();
  const RemoteArea slab = client.slab();
  rig.stop();
  cr_assert(wait_for(client.session->descriptor(), POLLIN, patiently()));
  cr_assert(!client.session->take_notice() && client.session->broken());

  Batch batch;
  for (const Mark mark : {Mark::kNone, Mark::kUrgent, Mark::kBarrier})
    batch.add({.mark = mark, .area = slab}, {client.segment(0, 8)});
  for (int round = 0; round < 2; ++round) {
    for (const Completion& completion : client.run(batch.instructions))
      cr_assert(completion.error == Error::kDisconnected);
    cr_assert(client.channel->broken());
  }
}

}  // namespace farheap::testing
