// farheap limit, FARHEAP_JOB_LOCAL and the warning about thrashing.
#include <csignal>

#include "tests/cli/holder.h"

namespace farheap::testing {
namespace {

std::uint64_t anonymous_rss_bytes(const Holder& holder) {
  const std::string status = read_file("/proc/" + holder.pid() + "/status");
  return std::stoull(status.substr(status.find("RssAnon:") + sizeof "RssAnon:")) * kKiB;
}

bool comes_to_keep(const Holder& holder, std::uint64_t least_bytes, std::uint64_t most_bytes) {
  return eventually([&] {
    const std::uint64_t bytes = anonymous_rss_bytes(holder);
    return bytes >= least_bytes && bytes <= most_bytes;
  });
}

// Separate commands join one job if they are given one id, as descendants are.
Holder join_job(const NodeProcess& node, const std::string& id) {
  return {node, {}, holder_path(), {{"FARHEAP_JOB", id}, {"FARHEAP_JOB_LOCAL", "64M"}}};
}

}  // namespace

TestSuite(limits, .timeout = 180);

Test(limits, an_idle_process_is_squeezed_and_released) {
  const NodeProcess node;
  Holder holder{node, {"--local", "96M"}};
  holder.tell("fill 64");
  cr_assert_eq(holder.stat().count("pages_evicted"), 0);

  expect_text(output_of({"limit", holder.pid(), "16 MB"}), "limit 16M, was 96M");
  cr_assert(comes_to_keep(holder, 0, 20 * kMiB));
  output_of({"limit", holder.pid(), "128M"});
  holder.tell("verify");
  cr_expect_geq(anonymous_rss_bytes(holder), 64 * kMiB);

  expect_failure(run_farheap({"limit", holder.pid(), "100"}), 1, "the least is 4M");
  cr_expect_eq(holder.stat().count("local_limit_bytes"), 128 * kMiB);
  cr_expect_eq(holder.finish().status, 0);
}

Test(limits, a_stopped_process_is_brought_under_its_new_limit) {
  const NodeProcess node{{.listen = "shm"}};
  Holder holder{node, {"--local", "48M"}};
  holder.tell("fill 32");
  holder.process().signal(SIGSTOP);
  output_of({"limit", holder.pid(), "8M"});
  cr_expect(comes_to_keep(holder, 0, 12 * kMiB));
  holder.process().signal(SIGCONT);
  cr_expect_eq(holder.finish().status, 0);
}

Test(limits, recall_brings_every_page_home) {
  NodeProcess node{{.listen = "shm"}};
  Holder holder{node, {"--local", "8M"}};
  holder.tell("fill 32");
  cr_assert_geq(holder.stat().count("far_bytes"), 16 * kMiB);
  output_of({"recall", holder.pid()});
  cr_expect_eq(holder.stat().count("far_bytes"), 0);
  node.process().signal(SIGKILL);
  cr_expect_eq(holder.finish().status, 0);
}

Test(limits, a_job_shares_by_need_and_recovers_the_share_of_a_killed_founder) {
  const NodeProcess node{{.listen = "shm"}};
  const std::string id = "test-" + std::to_string(getpid());
  Holder founder = join_job(node, id);
  founder.tell("fill 96");
  cr_assert_geq(anonymous_rss_bytes(founder), 48 * kMiB);

  Holder small = join_job(node, id);
  small.tell("fill 6");
  Holder busy = join_job(node, id);
  busy.tell("fill 96");
  busy.tell("churn");
  cr_assert(eventually([&] { return anonymous_rss_bytes(busy) > anonymous_rss_bytes(founder) + 8 * kMiB; }));
  std::uint64_t local_bytes = 0;
  for (const Holder* holder : {&busy, &small, &founder}) local_bytes += holder->stat().count("local_bytes");
  cr_expect_leq(local_bytes, 66 * kMiB);  // The three are not read at one instant.

  founder.process().signal(SIGKILL);
  small.process().signal(SIGKILL);
  cr_expect(eventually([&] { return busy.stat().count("local_limit_bytes") == 64 * kMiB; }));
  Holder newcomer = join_job(node, id);
  newcomer.tell("fill 96");
  cr_expect_lt(busy.stat().count("local_limit_bytes"), 64 * kMiB);

  cr_expect(busy.finish().status == 0 && newcomer.finish().status == 0);
  cr_expect_not(contains(read_file("/proc/net/unix"), "/" + id + "\n"));
}

TestSuite(thrashing, .timeout = 120);

Test(thrashing, brings_one_warning_whose_advice_ends_it) {
  const NodeProcess node;
  Holder holder{node, {"--local", "8M"}};
  holder.tell("fill 64");
  holder.tell("churn");
  const std::string advice = "farheap limit " + holder.pid() + " ";
  cr_assert(eventually([&] { return contains(holder.process().err(), advice); }));
  const std::string warning = holder.process().err();
  output_of({"limit", holder.pid(), warning.substr(warning.find(advice) + advice.size())});
  cr_expect(comes_to_keep(holder, 40 * kMiB, 80 * kMiB));
  cr_expect_eq(occurrences(holder.finish().err, "is thrashing"), 1);
}

}  // namespace farheap::testing
