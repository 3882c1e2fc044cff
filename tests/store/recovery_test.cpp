// Outages, dead nodes, bad copies and drains. The times are the model's, so they are exact.
#include <criterion/criterion.h>

#include "tests/store/rig.h"

namespace farheap::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::size_t kPages = 3000;

void corrupt_everything(ModelNode& node) {
  for (auto& [id, slab] : node.slabs) {
    for (auto& [offset, record] : slab.records) record.back() ^= std::byte{0x80};
  }
}

void await_rebuild(Rig& rig) {
  rig.run_until([&] { return rig.counters.degraded_bytes.get() > 0; });
  rig.run_until([&] { return rig.counters.degraded_bytes.get() == 0; });
}

}  // namespace

TestSuite(one_copy, .timeout = 60);

Test(one_copy, an_outage_delays_reads_and_writes_and_nothing_more) {
  Rig rig(plain_nodes(1));
  std::vector<StoredPage> pages = rig.write(kPages);
  rig.cluster.cut(0, true, seconds{10});
  rig.read(pages);
  rig.cluster[0].silent_until = rig.now() + seconds{10};
  rig.overwrite(pages, 2);
  rig.read(pages);
  cr_assert(rig.messages.empty());
  cr_assert_eq(rig.counters.reconnections.get(), 2);
}

Test(one_copy, an_idle_process_resumes_by_itself) {
  Rig rig(plain_nodes(1));
  rig.write(10);
  rig.cluster.cut(0, true, seconds{3});
  rig.pass(seconds{5});
  cr_assert_not(rig.cluster[0].session_broken);
  cr_assert(rig.store().next_deadline() == kNever);
}

Test(one_copy, past_the_timeout_the_process_ends_and_names_the_node) {
  for (const bool silent : {false, true}) {
    Rig rig(plain_nodes(1), {.timeout = seconds{4}});
    const std::vector<StoredPage> pages = rig.write(10);
    const Instant began = rig.now();
    if (silent) rig.cluster[0].silent_until = began + seconds{100};
    if (!silent) rig.cluster.cut(0, true, seconds{100});
    const std::string message = Rig::death_in([&] { rig.read(pages); });
    cr_assert(mentions(message, "FARHEAP_TIMEOUT (4s)") && mentions(message, "model://0"), "%s",
              message.c_str());
    cr_assert(rig.now() - began >= seconds{4} && rig.now() - began < milliseconds{4100});
    cr_assert_eq(rig.messages.size(), 1);
  }
}

Test(one_copy, a_read_that_had_to_wait_for_an_eviction_gets_no_second_timeout_or_message) {
  Rig rig(plain_nodes(1), {.timeout = seconds{4}});
  const std::vector<StoredPage> pages = rig.write(10);
  const Instant began = rig.now();
  rig.cluster.crash(0, seconds{100});
  cr_assert(rig.write(10).empty());
  cr_assert(mentions(Rig::death_in([&] { rig.read(pages); }), "FARHEAP_TIMEOUT"));
  cr_assert(rig.now() - began >= seconds{4} && rig.now() - began < milliseconds{4100});
  cr_assert_eq(rig.messages.size(), 1);
}

Test(one_copy, a_process_that_needs_no_page_from_a_dead_node_goes_on_with_one_warning) {
  Rig rig(plain_nodes(1), {.timeout = seconds{4}});
  rig.write(10);
  rig.cluster.crash(0, seconds{100});
  cr_assert(rig.write(10).empty());
  rig.pass(seconds{10});
  cr_assert(rig.messages.size() == 1 && mentions(rig.messages[0], "stay local"));
}

Test(one_copy, time_spent_stopped_does_not_count_against_a_node) {
  Rig rig(plain_nodes(1), {.timeout = seconds{4}});
  const StoredPage page = rig.write(1).front();
  rig.cluster.cut(0, true, seconds{30});
  PageIo io{rig.frame(0), page.slot, page.fingerprint};
  Transfer transfer{.pages = {&io, 1}, .key = &fingerprint_key()};
  rig.store().submit(transfer);
  rig.pass(seconds{1});
  rig.cluster.advance_to(rig.now() + seconds{600});
  Transfer* finished = nullptr;
  rig.run_until([&] { return rig.store().poll(rig.now(), {&finished, 1}) == 1; });
  cr_assert(page_holds(io.frame, page.value));
}

Test(one_copy, a_restarted_node_ends_the_process_only_when_a_page_is_needed) {
  Rig rig(plain_nodes(1));
  const std::vector<StoredPage> lost = rig.write(10);
  rig.cluster.crash(0, seconds{1});
  rig.pass(seconds{3});
  rig.read(rig.write(10));
  cr_assert_not(rig.read(lost, Transfer::Kind::kPrefetch));
  cr_assert(mentions(Rig::death_in([&] { rig.read(lost); }), "model://0: it has restarted"));
}

Test(one_copy, a_page_harmed_on_its_way_is_read_again_but_one_harmed_at_rest_ends_the_process) {
  Rig rig(plain_nodes(1));
  const std::vector<StoredPage> pages = rig.write(10);
  rig.cluster[0].reads_to_corrupt = 2;
  rig.read(pages);
  cr_assert_eq(rig.counters.checksum_failures.get(), 2);
  corrupt_everything(rig.cluster[0]);
  cr_assert(mentions(Rig::death_in([&] { rig.read(pages); }), "corrupt on model://0"));
}

Test(one_copy, a_lost_page_fails_its_own_read_and_no_other) {
  Rig rig(plain_nodes(1));
  const std::vector<StoredPage> pages = rig.write(10);
  rig.cluster[0].slabs.begin()->second.records.at(0)[9] ^= std::byte{1};
  PageIo io{rig.frame(0), pages[0].slot, pages[0].fingerprint};
  Transfer transfer{.pages = {&io, 1}};
  rig.carry_out(transfer);
  cr_assert(transfer.failed && transfer.loss.starts_with("a far page is lost: it is corrupt"));
  io = {rig.frame(0), pages[1].slot, pages[1].fingerprint};
  rig.carry_out(transfer);
  cr_assert(!transfer.failed && transfer.loss.empty() && page_holds(io.frame, pages[1].value));
  cr_assert(rig.messages.empty());
}

TestSuite(copies, .timeout = 60);

Test(copies, a_bad_one_is_mended) {
  Rig rig(plain_nodes(2), {.redundancy = 2});
  const std::vector<StoredPage> pages = rig.write(100);
  const std::size_t preferred = (rig.read(pages), rig.cluster[0].traffic.bytes_read > 0 ? 0 : 1);
  corrupt_everything(rig.cluster[preferred]);
  rig.read(pages);
  cr_assert_eq(rig.counters.checksum_failures.get(), pages.size());
  rig.pass(milliseconds{1});
  rig.cluster.crash(1 - preferred, seconds{1000});
  rig.read(pages);
}

Test(copies, a_write_goes_on_after_a_mend_has_filled_its_lane) {
  std::vector<ModelNode> nodes = plain_nodes(2);
  for (ModelNode& node : nodes) {
    node.limits.max_in_flight = 1;
    node.latency = std::chrono::microseconds{50};
  }
  Rig rig(nodes, {.redundancy = 2});
  const std::vector<StoredPage> pages = rig.write(1);
  corrupt_everything(rig.cluster[0]);
  for (int read = 0; read < 100 && rig.counters.checksum_failures.get() == 0; ++read) rig.read(pages);
  cr_assert_eq(rig.counters.checksum_failures.get(), 1);
  const Instant began = rig.now();
  rig.read(rig.write(1));
  cr_assert(rig.now() - began < milliseconds{1});
}

Test(copies, are_rebuilt_after_each_loss) {
  Rig rig(plain_nodes(5), {.redundancy = 3});
  std::vector<StoredPage> pages = rig.write(kPages);
  rig.cluster.crash(0, seconds{1000});
  rig.cluster.crash(1, seconds{1000});
  const Instant began = rig.now();
  rig.overwrite(pages, 3);
  rig.read(pages);
  cr_assert(rig.now() - began < milliseconds{20});
  await_rebuild(rig);
  cr_assert(rig.messages.empty());
  rig.cluster.crash(2, seconds{1000});
  rig.cluster.crash(3, seconds{1000});
  rig.read(pages);
}

Test(copies, reads_go_round_a_silent_node_and_a_slow_one) {
  for (std::size_t victim = 0; victim < 4; ++victim) {
    Rig rig(plain_nodes(2), {.redundancy = 2});
    const std::vector<StoredPage> pages = rig.write(kPages);
    const Instant began = rig.now();
    if (victim < 2) rig.cluster[victim].silent_until = began + seconds{100};
    if (victim >= 2) rig.cluster[victim - 2].latency = milliseconds{20};
    rig.read(pages);
    cr_assert(rig.now() - began < milliseconds{100});
  }
}

Test(copies, too_few_nodes_give_one_warning_and_a_new_node_makes_up_for_them) {
  Rig rig(plain_nodes(1), {.redundancy = 2});
  const std::vector<StoredPage> pages = rig.write(kPages);
  rig.pass(seconds{5});
  cr_assert_eq(rig.messages.size(), 1);
  cr_assert(mentions(rig.messages[0], "fewer than the 2 copies"));
  rig.cluster.add({});
  await_rebuild(rig);
  rig.cluster.crash(0, seconds{1000});
  rig.read(pages);
}

TestSuite(drain, .timeout = 60);

Test(drain, waits_for_room_and_loses_nothing) {
  Rig rig({{}, {.capacity_bytes = 0}});
  const std::vector<StoredPage> pages = rig.write(kPages);
  rig.cluster.set_standing(0, Standing::kDraining);
  rig.pass(seconds{5});
  rig.read(pages);
  rig.cluster[1].capacity_bytes = kGiB;
  rig.run_until([&] { return rig.cluster[0].used_bytes == 0; });
  rig.cluster.crash(0, seconds{1000});
  rig.read(pages);
}

Test(drain, of_the_only_node_moves_old_and_new_pages_to_the_disk) {
  Rig rig({{}, {.standing = Standing::kStandby}});
  const std::vector<StoredPage> pages = rig.write(kPages);
  cr_assert_not(rig.cluster[1].has_session);
  rig.cluster.set_standing(0, Standing::kDraining);
  rig.run_until([&] { return rig.cluster[0].used_bytes == 0; });
  rig.cluster.crash(0, seconds{1000});
  cr_assert(rig.store().is_on_disk(pages.front().slot));
  const std::vector<StoredPage> more = rig.write(kPages);
  rig.read(pages);
  rig.read(more);
  cr_assert_eq(rig.counters.spilled_bytes.get(), 2 * kPages * kPageBytes);
  cr_assert_eq(rig.counters.remote_bytes.get(), 0);
  cr_assert(rig.messages.empty());
}

Test(drain, leaves_the_disk_alone_while_a_node_has_room_and_so_does_a_full_node) {
  Rig rig({{}, {.standing = Standing::kStandby}});
  const std::vector<StoredPage> pages = rig.write(kPages);
  rig.cluster.add({.capacity_bytes = 32 * kMiB, .seals = true});
  rig.cluster.set_standing(0, Standing::kDraining);
  rig.run_until([&] { return rig.cluster[0].used_bytes == 0; });
  rig.read(pages);
  rig.cluster[0].capacity_bytes = 0;
  rig.cluster.set_standing(0, Standing::kActive);
  cr_assert_lt(rig.write(3 * kPages).size(), 3 * kPages);
  cr_assert_not(rig.cluster[1].has_session);
}

Test(drain, of_every_node_in_turn_ends_with_one_copy_on_the_disk) {
  Rig rig({{}, {}, {}, {.standing = Standing::kStandby}}, {.redundancy = 3});
  std::vector<StoredPage> pages = rig.write(kPages);
  for (std::size_t node = 0; node < 3; ++node) {
    rig.cluster.set_standing(node, Standing::kDraining);
    rig.run_until([&] { return rig.cluster[node].used_bytes == 0; });
    rig.cluster.crash(node, seconds{1000});
    rig.overwrite(pages, 3);
    rig.read(pages);
  }
  cr_assert_eq(rig.counters.spilled_bytes.get(), kPages * kPageBytes);
}

Test(drain, survives_bits_flipped_in_either_direction) {
  Rig rig(plain_nodes(1));
  const std::vector<StoredPage> pages = rig.write(kPages);
  rig.cluster.add({.writes_to_corrupt = 5});
  rig.cluster[0].reads_to_corrupt = 1;
  rig.cluster.set_standing(0, Standing::kDraining);
  rig.run_until([&] { return rig.cluster[0].used_bytes == 0; });
  rig.read(pages);
}

}  // namespace farheap::sim
