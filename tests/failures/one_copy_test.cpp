// One copy of each page: what is ridden out, and what ends the process with a message.
#include <criterion/criterion.h>

#include <csignal>
#include <limits>
#include <thread>

#include "tests/failures/paged_holder.h"
#include "tests/failures/proxy.h"
#include "tests/failures/silence.h"

namespace farheap::testing {
namespace {

using std::chrono::milliseconds;

// The wait is the outage itself: nothing depends on how long it really takes.
void ride_out(Proxy::Mode outage, milliseconds length) {
  NodeProcess node;
  Proxy proxy(node.url());
  PagedHolder holder({{"FARHEAP_REMOTE", proxy.url()}});
  holder.order("fill");
  holder.begin_churn();
  proxy.set_mode(outage);
  cr_assert(eventually([&] { return holder.stat().text("nodes/0/state") == "unreachable"; }));
  std::this_thread::sleep_for(length);
  proxy.set_mode(Proxy::Mode::kOpen);
  holder.await_fetches(2000);
  holder.order("stop");
  holder.order("check");
  const PagedOutcome outcome = holder.finish();
  cr_assert_str_empty(outcome.err.c_str());
  cr_assert_gt(outcome.total("reconnections"), 0);
  cr_assert(kept_to_its_limit(outcome));
}

void assert_names(const std::string& message, const std::string& url, std::string_view cause) {
  cr_assert(contains(message, url) && contains(message, cause), "%s", message.c_str());
}

}  // namespace

TestSuite(one_copy, .timeout = 240);

Test(one_copy, a_short_outage_changes_nothing) { ride_out(Proxy::Mode::kRefusing, milliseconds{300}); }

Test(one_copy, breaks_in_the_middle_of_writes_change_nothing) {
  NodeProcess node;
  Proxy proxy(node.url());
  PagedHolder holder({{"FARHEAP_REMOTE", proxy.url()}}, {.heap_mib = 32});
  holder.order("fill");
  for (int round = 0; round < 8; ++round) {
    const std::uint64_t goal = proxy.markers_seen() + 1500;
    holder.begin("fill");
    cr_assert(eventually([&] { return proxy.markers_seen() >= goal; }));
    proxy.set_mode(Proxy::Mode::kRefusing);
    proxy.set_mode(Proxy::Mode::kOpen);
    holder.await_done();
    holder.order("check");
  }
  assert_silent(holder.finish().err);
}

Test(one_copy, a_fork_waits_out_an_outage) {
  NodeProcess node;
  Proxy proxy(node.url());
  PagedHolder holder({{"FARHEAP_REMOTE", proxy.url()}});
  holder.order("fill");
  proxy.set_mode(Proxy::Mode::kRefusing);
  holder.begin("fork");
  cr_assert(eventually([&] { return proxy.connections_refused() >= 6; }));
  proxy.set_mode(Proxy::Mode::kOpen);
  holder.await_done();
  holder.order("check");
  holder.order("leave");
  assert_silent(holder.finish().err);
}

Test(one_copy, a_fork_waits_for_a_stalled_node_among_several) {
  NodeProcess first;
  NodeProcess second;
  PagedHolder holder({{"FARHEAP_REMOTE", first.url() + "," + second.url()}});
  holder.order("fill");
  second.process().signal(SIGSTOP);
  holder.begin("fork");
  std::this_thread::sleep_for(milliseconds{2500});  // Longer than one attempt waits.
  second.process().signal(SIGCONT);
  holder.await_done();
  holder.order("check");
  holder.order("leave");
  assert_silent(holder.finish().err);
}

Test(one_copy, a_stopped_client_keeps_its_pages_past_the_timeout) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "2s"}});
  holder.order("fill");
  holder.begin_churn();
  holder.process().signal(SIGSTOP);
  std::this_thread::sleep_for(milliseconds{2500});
  holder.process().signal(SIGCONT);
  holder.order("stop");
  holder.order("check");
  assert_silent(holder.finish().err);
}

Test(one_copy, a_killed_node_ends_the_process) {
  for (const char* transport : {"tcp", "shm"}) {
    Nodes nodes(1, {.listen = transport});
    PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_TIMEOUT", "1s"}});
    holder.order("fill");
    nodes.kill(0);
    cr_assert(eventually([&] { return holder.stat().text("nodes/0/state") != "up"; }));
    assert_names(holder.die_of("check"), nodes[0].url(), "a far page is lost");
  }
}

Test(one_copy, a_node_killed_while_pages_wait_to_be_written_ends_the_process) {
  Nodes nodes(1, {});
  PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_TIMEOUT", "1s"}});
  holder.order("fill");
  const std::uint64_t written = holder.stat().count("pages_written");
  for (int round = 0; round < 1000; ++round) holder.begin("fill");
  cr_assert(eventually([&] { return holder.stat().count("pages_written") > written + 3000; }));
  nodes.kill(0);
  assert_names(holder.die_of("check"), nodes[0].url(), "a far page is lost");
}

Test(one_copy, a_node_that_stays_stopped_ends_the_process) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "1s"}});
  holder.order("fill");
  node.process().signal(SIGSTOP);
  assert_names(holder.die_of("check"), node.url(), "FARHEAP_TIMEOUT");
}

Test(one_copy, a_restarted_node_ends_the_process_without_waiting) {
  Nodes nodes(1, {});
  PagedHolder holder({{"FARHEAP_REMOTE", nodes.urls()}, {"FARHEAP_TIMEOUT", "1h"}});
  holder.order("fill");
  nodes.kill(0);
  const NodeProcess restarted({.listen = nodes[0].url()});
  assert_names(holder.die_of("check"), restarted.url(), "restarted");
}

Test(one_copy, a_flipped_bit_is_read_again_or_else_ends_the_process) {
  NodeProcess node;
  Proxy proxy(node.url());
  PagedHolder holder({{"FARHEAP_REMOTE", proxy.url()}});
  holder.order("fill");
  proxy.corrupt_reads(1);
  holder.order("check");
  cr_assert_eq(holder.stat().count("checksum_failures"), 1);
  // The first writes may be of copies that nobody will read, so harm them all.
  holder.order("check");
  proxy.corrupt_writes(std::numeric_limits<int>::max());
  // The fill itself may be the first to read a harmed page back.
  assert_names(holder.die_of("fill\ncheck"), proxy.url(), "corrupt");
}

Test(one_copy, a_signal_ends_a_process_that_waits_for_a_page) {
  NodeProcess node;
  PagedHolder holder({{"FARHEAP_REMOTE", node.url()}, {"FARHEAP_TIMEOUT", "1h"}});
  holder.order("fill");
  const std::uint64_t faults = holder.stat().count("faults");
  node.process().signal(SIGSTOP);
  holder.begin("check");
  cr_assert(eventually([&] { return holder.stat().count("faults") > faults; }));
  holder.process().signal(SIGTERM);
  cr_assert_eq(holder.process().wait().signal, SIGTERM);
}

TestSuite(slow, .timeout = 600);

Test(slow, ten_seconds_without_connections_change_nothing) {
  ride_out(Proxy::Mode::kRefusing, milliseconds{10'000});
}

// The silence is taken for an outage after five seconds, and what was held back then arrives late.
Test(slow, ten_seconds_of_silence_change_nothing) { ride_out(Proxy::Mode::kSilent, milliseconds{5'000}); }

}  // namespace farheap::testing
