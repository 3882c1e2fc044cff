// Where pages go, how they travel, and what happens when there is no room.
#include <criterion/criterion.h>

#include "tests/store/rig.h"

namespace farheap::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::size_t kPagesPerMiB = kMiB / kPageBytes;

}  // namespace

TestSuite(traffic, .timeout = 60);

Test(traffic, nothing_connects_before_the_first_allocation) {
  Rig rig(plain_nodes(2));
  rig.pass(seconds{1});
  cr_assert_not(rig.cluster[0].has_session || rig.cluster[1].has_session);
  cr_assert(rig.store().next_deadline() == kNever);
  cr_assert_eq(rig.counters.node_count.get(), 2);
}

Test(traffic, a_demand_read_from_shared_memory_takes_one_poll) {
  Rig rig(plain_nodes(1));
  const StoredPage page = rig.write(10)[3];
  PageIo io{rig.frame(0), page.slot, page.fingerprint};
  Transfer transfer{.pages = {&io, 1}};
  cr_assert_eq(rig.carry_out(transfer), 1);
  cr_assert(page_holds(io.frame, page.value));
}

Test(traffic, adjacent_pages_travel_in_large_instructions) {
  for (const bool registered : {false, true}) {
    std::vector<ModelNode> nodes(1);
    nodes[0].limits.needs_registration = registered;
    Rig rig(nodes);
    cr_assert(rig.read(rig.write(4096), Transfer::Kind::kPrefetch));
    cr_assert_leq(rig.cluster[0].traffic.instructions, 2 * 4096 / 64);
  }
}

Test(traffic, a_demand_read_overtakes_a_large_write) {
  Rig rig(plain_nodes(1));
  const StoredPage page = rig.write(1).front();
  std::vector<Slot> slots(kMaxTransferPages);
  cr_assert_eq(rig.store().allocate(slots), slots.size());
  std::vector<PageIo> ios(slots.size());
  std::ranges::transform(slots, ios.begin(), [&](Slot slot) { return PageIo{rig.frame(1), slot}; });
  Transfer write{.kind = Transfer::Kind::kWrite, .pages = ios};
  rig.store().submit(write);
  const std::uint64_t written = rig.cluster[0].traffic.bytes_written;
  rig.read({&page, 1});
  cr_assert_eq(rig.cluster[0].traffic.bytes_written, written);
}

Test(traffic, a_demand_read_of_many_pages_finds_each_its_good_copy) {
  Rig rig(plain_nodes(2), {.redundancy = 2});
  const std::vector<StoredPage> pages = rig.write(8);
  std::vector<PageIo> ios;
  for (std::size_t index = 0; index < pages.size(); ++index) {
    rig.cluster[index % 2].slabs.begin()->second.records.at(index * kPageBytes)[9] ^= std::byte{1};
    ios.push_back({rig.frame(index), pages[index].slot, pages[index].fingerprint});
  }
  Transfer transfer{.pages = ios};
  rig.carry_out(transfer);
  for (std::size_t index = 0; index < pages.size(); ++index)
    cr_assert(page_holds(ios[index].frame, pages[index].value));
}

TestSuite(slabs, .timeout = 60);

Test(slabs, grow_with_the_heap_and_are_granted_ahead_of_need) {
  Rig rig({ModelNode{.capacity_bytes = 8 * kGiB}});
  rig.write(1);
  std::vector<Slot> slots(kMaxTransferPages);
  for (std::uint64_t bytes = 0; bytes < 5 * kGiB; bytes += slots.size() * kPageBytes) {
    rig.run_until([&] {
      return rig.store().next_deadline() == kNever && !rig.cluster.has_requests() && !rig.cluster.has_news();
    });
    if (rig.store().allocate(slots) < slots.size()) cr_assert_fail("an allocation had to wait");
  }
  cr_assert_lt(rig.cluster[0].slabs.size(), 80);
  cr_assert_lt(rig.cluster.used_bytes(), 6 * kGiB);
}

Test(slabs, spread_over_nodes_by_their_capacity) {
  Rig rig({{.capacity_bytes = 100 * kMiB}, {.capacity_bytes = 100 * kMiB}, {.capacity_bytes = 200 * kMiB}});
  rig.write(60 * kPagesPerMiB);
  for (std::size_t node = 0; node < 3; ++node) {
    const double share = static_cast<double>(rig.cluster[node].used_bytes) / rig.cluster[node].capacity_bytes;
    cr_assert(share > 0.1 && share < 0.25, "node %zu is %.2f full", node, share);
  }
}

Test(slabs, copies_go_to_distinct_hosts) {
  Rig rig({{.host = 1}, {.host = 1}, {.host = 1}, {.host = 2}}, {.redundancy = 2});
  rig.write(10 * kPagesPerMiB);
  rig.pass(seconds{1});
  cr_assert_eq(2 * rig.cluster[3].used_bytes, rig.cluster.used_bytes());
}

Test(slabs, go_back_when_their_pages_are_released) {
  Rig rig(plain_nodes(2));
  rig.release(rig.write(60 * kPagesPerMiB));
  rig.pass(seconds{1});
  cr_assert_leq(rig.cluster.used_bytes(), 6 * kMiB);
  cr_assert_eq(rig.counters.remote_bytes.get(), 0);
  cr_assert_eq(rig.counters.remote_peak_bytes.get(), 60 * kMiB);
  cr_assert(rig.store().next_deadline() == kNever);
}

Test(slabs, stay_under_twice_the_live_data_through_a_hundred_forks) {
  Rig rig(plain_nodes(1));
  std::vector<StoredPage> pages = rig.write(16 * kPagesPerMiB);
  for (std::size_t round = 0; round < 100; ++round) {
    for (const StoredPage& page : pages) rig.store().retain(page.slot);
    rig.release(pages);
    rig.overwrite(std::span(pages).subspan(round % 3), 1 + round % 7);
    cr_assert_lt(rig.cluster.used_bytes(), 2 * pages.size() * kPageBytes, "round %zu", round);
  }
  rig.read(pages);
}

Test(slabs, a_slot_keeps_its_page_until_its_last_reference_goes) {
  Rig rig(plain_nodes(1));
  const std::vector<StoredPage> page = rig.write(1);
  for (std::size_t count = 1; count < kMaxSlotReferences; ++count) rig.store().retain(page[0].slot);
  for (std::size_t count = 1; count < kMaxSlotReferences; ++count) rig.release(page);
  rig.release(rig.write(4 * kPagesPerMiB));
  rig.read(page);
  cr_assert_eq(rig.counters.remote_bytes.get(), kPageBytes);
  rig.release(page);
  cr_assert_eq(rig.counters.remote_bytes.get(), 0);
}

TestSuite(room, .timeout = 60);

Test(room, a_node_is_filled_to_the_brim_with_one_warning_and_used_again_when_it_has_room) {
  Rig rig({ModelNode{.capacity_bytes = 5 * kMiB + 256 * kKiB}});
  cr_assert_eq(rig.write(8 * kPagesPerMiB).size() * kPageBytes, rig.cluster[0].capacity_bytes);
  cr_assert(rig.store().is_scarce());
  rig.pass(seconds{5});
  cr_assert(rig.write(1).empty());
  cr_assert_eq(rig.messages.size(), 1);
  cr_assert(mentions(rig.messages[0], "model://0: it is full"), "%s", rig.messages[0].c_str());
  rig.cluster[0].capacity_bytes = kGiB;
  rig.pass(seconds{2});
  cr_assert_eq(rig.write(8 * kPagesPerMiB).size(), 8 * kPagesPerMiB);
  cr_assert_not(rig.store().is_scarce());
}

Test(room, a_full_node_is_asked_again_for_a_moment) {
  for (const bool frees_memory : {false, true}) {
    Rig rig({ModelNode{.capacity_bytes = 0}});
    const Instant began = rig.now();
    Slot slot{};
    rig.run_until([&] {
      if (frees_memory && rig.now() - began > milliseconds{200}) rig.cluster[0].capacity_bytes = kGiB;
      return rig.store().allocate({&slot, 1}) == 1 || rig.store().room() == Room::kNone;
    });
    cr_assert_eq(slot != Slot::kNone, frees_memory);
    cr_assert_eq(rig.messages.empty(), frees_memory);
    cr_assert(rig.now() - began < milliseconds{400});
  }
}

Test(room, a_node_that_stays_full_is_waited_for_only_once) {
  Rig rig({ModelNode{.capacity_bytes = 4 * kMiB}});
  std::vector<StoredPage> pages = rig.write(8 * kPagesPerMiB);
  const Instant began = rig.now();
  for (int round = 0; round < 10; ++round) {
    rig.release(pages);
    pages = rig.write(8 * kPagesPerMiB);
    cr_assert_eq(pages.size(), 4 * kPagesPerMiB);
  }
  cr_assert(rig.now() - began < milliseconds{100});
}

Test(room, that_a_node_holds_for_an_absent_client_is_waited_for_until_the_timeout) {
  for (const bool lets_go : {false, true}) {
    Rig rig({ModelNode{.capacity_bytes = 0, .holds_for_absent = true}}, {.timeout = seconds{20}});
    const Instant began = rig.now();
    Slot slot{};
    rig.run_until([&] {
      if (lets_go && rig.now() - began > seconds{15}) rig.cluster[0].holds_for_absent = false;
      if (lets_go && rig.now() - began > milliseconds{15200}) rig.cluster[0].capacity_bytes = kGiB;
      return rig.store().allocate({&slot, 1}) == 1 || rig.store().room() == Room::kNone;
    });
    cr_assert_eq(slot != Slot::kNone, lets_go);
    const Duration expected = lets_go ? milliseconds{15200} : milliseconds{20000};
    cr_assert(rig.now() - began >= expected && rig.now() - began < expected + milliseconds{200});
  }
}

Test(room, writes_that_hang_on_one_node_after_another_have_a_deadline) {
  Rig rig(std::vector<ModelNode>(3, {.hangs_on_writes = true}), {.timeout = seconds{4}});
  const Instant began = rig.now();
  rig.run_until([&] {
    PageIo io{rig.frame(0)};
    if (rig.store().allocate({&io.slot, 1}) == 0) return false;
    Transfer transfer{.kind = Transfer::Kind::kWrite, .pages = {&io, 1}};
    rig.carry_out(transfer);
    rig.store().release(io.slot);
    return rig.store().room() == Room::kNone;
  });
  cr_assert(rig.now() - began < seconds{9});
  for (std::size_t node = 0; node < 3; ++node) rig.cluster[node].hangs_on_writes = false;
  rig.pass(seconds{2});
  cr_assert_eq(rig.messages.size(), 1);
  cr_assert_eq(rig.write(kPagesPerMiB).size(), kPagesPerMiB);
}

Test(room, remote_max_counts_every_copy) {
  Rig rig(plain_nodes(3), {.redundancy = 2, .remote_max_bytes = 7 * kMiB});
  cr_assert_eq(rig.write(8 * kPagesPerMiB).size() * kPageBytes, 7 * kMiB / 2);
  cr_assert_eq(rig.cluster.used_bytes(), 7 * kMiB);
  cr_assert(mentions(rig.messages.at(0), "FARHEAP_REMOTE_MAX"));
}

Test(room, remote_max_is_for_each_process) {
  Rig rig(plain_nodes(1), {.remote_max_bytes = 4 * kMiB});
  rig.store().set_process_count(0);
  cr_assert_eq(rig.write(16 * kPagesPerMiB).size(), 4 * kPagesPerMiB);
  rig.store().set_process_count(3);
  rig.pass(milliseconds{10});
  cr_assert_eq(rig.write(16 * kPagesPerMiB).size(), 8 * kPagesPerMiB);
}

Test(room, strict_ends_the_process) {
  Rig rig({{.capacity_bytes = kMiB}}, {.strict = true});
  cr_assert_eq(rig.write(kPagesPerMiB).size(), kPagesPerMiB);
  cr_assert(mentions(Rig::death_in([&] { rig.write(1); }), "FARHEAP_STRICT"));
}

Test(room, the_spill_directory_is_the_last_resort) {
  Rig rig({{.capacity_bytes = 6 * kMiB}, {.standing = Standing::kSpill}});
  std::vector<StoredPage> pages = rig.write(10 * kPagesPerMiB);
  cr_assert_eq(rig.counters.remote_bytes.get(), 6 * kMiB);
  cr_assert_eq(rig.counters.spilled_bytes.get(), 4 * kMiB);
  cr_assert(!rig.store().is_on_disk(pages.front().slot) && rig.store().is_on_disk(pages.back().slot));
  rig.cluster[0].capacity_bytes = kGiB;
  rig.pass(seconds{2});
  for (int round = 0; round < 2; ++round) {
    rig.overwrite(pages, 1);
    rig.pass(seconds{1});
  }
  cr_assert_eq(rig.cluster[1].used_bytes, 0);
  cr_assert(rig.messages.empty());
}

Test(room, writes_that_keep_failing_count_as_a_lack_of_it) {
  Rig rig({ModelNode{.fails_writes = true}});
  cr_assert(rig.write(100).empty());
  cr_assert(mentions(rig.messages.at(0), "writes to model://0 fail"));
}

Test(room, a_node_that_was_never_reached_is_not_waited_for) {
  Rig rig({ModelNode{.refusing_until = kNever}});
  const Instant began = rig.now();
  cr_assert(rig.write(1).empty());
  cr_assert(rig.now() - began < milliseconds{10});
  cr_assert(mentions(rig.messages.at(0), "model://0: it does not answer"));
}

}  // namespace farheap::sim
